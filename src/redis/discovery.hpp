#pragma once

#include <expected>
#include <memory>
#include <vector>

#include "redis/redis_connection.hpp"

namespace penstock::redis {

inline constexpr unsigned slot_count = 16384;

// The Cluster slot of a key. A hash tag, in braces, is recognised only at the key's end.
unsigned slot_of(std::string_view key);

// Which primary serves a range of slots. Outside Cluster there is only slot 0.
struct SlotRange {
  unsigned first = 0;
  unsigned last = 0;
  Node node;

  friend bool operator==(const SlotRange&, const SlotRange&) = default;
};

// The primary at this address, with the configured login.
Node node_at(const RedisSettings& settings, std::string_view host, std::uint16_t port);

// Finds the primaries, by asking one of the Sentinels or one of the Cluster's nodes.
class Discovery final : RedisConnection::Owner {
 public:
  // An error means that every source failed.
  using SlotMap = std::expected<std::vector<SlotRange>, RedisError>;
  using OnResult = std::move_only_function<void(const SlotMap&)>;

  Discovery(net::Loop& loop, const RedisSettings& settings, OnResult on_result)
      : loop_(loop), settings_(settings), on_result_(std::move(on_result)) {}

  // Does nothing while a refresh is in progress.
  void refresh();
  // The same, from the next source: the last result did not work, and may have been stale.
  void refresh_from_next();

 private:
  void try_next();
  void on_open() override;
  void on_error(const RedisError& error) override;
  void on_reply(const redisReply& reply);
  std::vector<SlotRange> read_primary(const redisReply& reply) const;
  std::vector<SlotRange> read_slots(const redisReply& reply) const;

  net::Loop& loop_;
  const RedisSettings& settings_;
  OnResult on_result_;
  // The seeds, and then the Cluster's primaries from the last result.
  std::vector<Node> sources_ = settings_.seeds;
  std::size_t next_source_ = 0;
  std::unique_ptr<RedisConnection> connection_;
  net::Task try_next_ = net::Task::of<&Discovery::try_next>(this);
  bool is_refreshing_ = false;
  std::size_t failures_ = 0;
  RedisError error_;
};

}  // namespace penstock::redis
