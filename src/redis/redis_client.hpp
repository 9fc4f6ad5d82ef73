#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <vector>

#include "redis/discovery.hpp"
#include "redis/primary.hpp"

namespace penstock::redis {

// One loop's client for a single server, a Sentinel group or a Cluster. It sends each call of one
// script to the primary of its slot, follows redirections, and checks the primaries' health.
class RedisClient final : Primary::Owner {
 public:
  RedisClient(net::Loop& loop, const RedisSettings& settings, ClientHooks& hooks)
      : loop_(loop), settings_(settings), hooks_(hooks) {}

  // Runs the loop until the client is up or down, or `stop_waiting` is true. It fails only if a
  // server rejects the settings.
  std::expected<void, RedisError> connect(const std::function<bool()>& stop_waiting);

  bool is_cluster() const { return settings_.layout == RedisSettings::Layout::cluster; }
  bool is_up() const { return state_ == State::up; }
  // Null if it is not known, or has failed.
  const Primary* usable_primary(unsigned slot) const {
    return by_slot_[slot] != nullptr && !by_slot_[slot]->error() ? by_slot_[slot] : nullptr;
  }
  // Whether some primary has yet to pass or fail its first probe.
  bool is_any_primary_starting() const;

  // The call may fail before this returns.
  void send(ScriptCall& call);
  // Works out whether the client is up or down. Call it when setup may have finished.
  void update_state();

 private:
  enum class State { starting, up, down };

  void on_primary_changed() override;
  void redirect(ScriptCall& call, Primary& from, std::string_view reply) override;

  void on_discovered(const Discovery::SlotMap& ranges);
  Primary& primary_for(const Node& node);
  void choose_probe_key(Primary& primary);
  void report_down(const RedisError& error);
  void tick();

  net::Loop& loop_;
  const RedisSettings& settings_;
  ClientHooks& hooks_;
  std::optional<Discovery> discovery_;
  // Includes those that only a redirection named, and former primaries with calls in flight.
  std::vector<std::unique_ptr<Primary>> servers_;
  // The last result of discovery, and the primaries in it.
  std::vector<SlotRange> ranges_;
  std::vector<Primary*> primaries_;
  // Null where it is not known.
  std::vector<Primary*> by_slot_ = std::vector<Primary*>(is_cluster() ? slot_count : 1);

  State state_ = State::starting;
  bool is_connecting_ = false;
  std::optional<RedisError> config_error_;
  net::Deadline next_tick_{loop_, [this] { tick(); }};
  unsigned ticks_ = 0;
};

}  // namespace penstock::redis
