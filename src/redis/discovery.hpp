#pragma once

#include <memory>
#include <vector>

#include "redis/session.hpp"

namespace penstock::redis {

inline constexpr unsigned slot_count = 16384;

// Which primary serves a run of slots. Outside Cluster there is only slot 0.
struct Range {
  unsigned first = 0;
  unsigned last = 0;
  Node node;

  friend bool operator==(const Range&, const Range&) = default;
};

// The primary at this address, which is logged in to as the config says.
Node node_at(const RedisSettings& store, std::string_view host, std::uint16_t port);

// Finds the primaries, by asking one of the Sentinels or one of the Cluster's nodes.
class Discovery final : Session::Owner {
 public:
  class Owner {
   public:
    virtual void on_ranges(const std::vector<Range>& ranges) = 0;
    // Nobody could say.
    virtual void on_no_ranges(const Trouble& trouble) = 0;

   protected:
    ~Owner() = default;
  };

  Discovery(net::Loop& loop, const RedisSettings& store, Owner& owner);

  // Does nothing while a question is open.
  void ask();
  // The same, of the next source: the last answer was of no use, and may have been stale.
  void ask_another();

 private:
  void try_next();
  void on_open() override;
  void on_trouble(const Trouble& trouble) override;
  void on_answer(const redisReply& reply);
  std::vector<Range> read_primary(const redisReply& reply) const;
  std::vector<Range> read_slots(const redisReply& reply) const;

  net::Loop& loop_;
  const RedisSettings& store_;
  Discovery::Owner& owner_;
  // Those of the config, and then the Cluster's primaries as last heard.
  std::vector<Node> sources_;
  std::size_t turn_ = 0;
  std::unique_ptr<Session> session_;
  net::Task try_next_ = net::Task::of<&Discovery::try_next>(this);
  bool is_asking_ = false;
  std::size_t failures_ = 0;
  Trouble trouble_;
};

}  // namespace penstock::redis
