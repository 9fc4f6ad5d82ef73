#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "limit/algorithm.hpp"
#include "limit/store.hpp"

// The packed arguments of counters.lua, and its reply.
namespace penstock::shared {

// `fill` adjusts by no more than the counter has room for.
enum class ScriptAction : std::uint16_t { decide, adjust, fill, read, reset };

// Starts a run of groups that apply the same ops, each to counters of its own. Only a decision
// has requests, or more than one op.
struct RunHeader {
  ScriptAction action = ScriptAction::decide;
  // In each group.
  std::uint16_t requests = 0;
  std::uint16_t ops = 0;
  std::uint16_t groups = 1;
};

// An operation on one counter, byte for byte as the script reads it. Lua's numbers are doubles,
// which hold every count exactly, and every time in microseconds.
struct CounterOp {
  limit::Algorithm algorithm{};
  std::uint8_t width = 0;
  std::uint16_t follows_clock = 0;
  std::uint16_t dry_run = 0;
  std::uint16_t earns_ban = 0;
  double period = 0;
  double quota = 0;
  double capacity = 0;
  // In an adjustment, this and `unsettled` may be below zero.
  double cost = 0;
  double needed = 0;
  // The part of the cost that earns no ban yet.
  double unsettled = 0;
  double ban = 0;
  // Identifies the charge that a refund is for, or a lease.
  double receipt = 0;
  // The counter's, when the charge that is being settled was made.
  double epoch = 0;
  // Lua knows no time zones, so a calendar window's edges come with the op.
  double window_start = 0;
  double window_end = 0;
  double next_window_end = 0;

  // The op for the entry's check. `now` is the estimate of Redis's time.
  static CounterOp of(const limit::DecisionEntry& entry, WallTime now);
  // The adjustment that makes the charge with this receipt cost `units` instead.
  CounterOp adjusted_to(limit::Units units, std::int64_t charge_receipt,
                        std::int64_t charge_epoch = 0) const;

  bool is_lease() const { return algorithm == limit::Algorithm::concurrency; }
  friend bool operator==(const CounterOp&, const CounterOp&) = default;
};

// For a RunHeader or a CounterOp.
void append(std::string& program, const auto& packed) {
  program.append(reinterpret_cast<const char*>(&packed), sizeof packed);
}

// A counter as its group left it. Its times are nanoseconds on Redis's clock.
struct CounterReply {
  // How many of the group's requests it had room for.
  std::size_t room = 0;
  WallTime now;
  Duration banned_for{};
  std::int64_t epoch = 0;
  std::vector<limit::Cell> cells;

  // Sets the result in the entry of the group's `rank`th request, given how many were admitted.
  void apply_to(limit::DecisionEntry& entry, std::size_t rank, std::size_t admitted,
                SteadyTime received_at);
  // The same, for a counter that was read or reset. That comes as it is stored, not yet advanced.
  void apply_read_to(limit::DecisionEntry& entry, SteadyTime received_at);
  // Identifies the charge of one request, which `later` others of the group followed.
  std::int64_t receipt(const CounterOp& op, std::size_t later) const;
};

// Parses the script's reply.
class ScriptReplyReader {
 public:
  explicit ScriptReplyReader(std::string_view reply);

  WallTime now() const { return now_; }
  void read(const CounterOp& op, CounterReply& reply);
  std::string_view rest() const { return rest_; }
  // Whether a read went past the end.
  bool is_truncated() const { return is_truncated_; }

 private:
  template <class Number>
  std::int64_t take();

  std::string_view rest_;
  bool is_truncated_ = false;
  WallTime now_;
};

}  // namespace penstock::shared
