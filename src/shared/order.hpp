#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "limit/algorithm.hpp"
#include "limit/store.hpp"

// What is said to counters.lua, and what it says back.
namespace penstock::shared {

// To fill is to adjust by no more than the counter has room for.
enum class Action : std::uint16_t { decide, adjust, fill, read, reset };

// Starts a run of groups that give the same orders, each to counters of its own. Only a decision
// has requests, or more than one order.
struct RunHead {
  Action action = Action::decide;
  // In each group.
  std::uint16_t requests = 0;
  std::uint16_t orders = 0;
  std::uint16_t groups = 1;
};

// One counter's part in a group, byte for byte as the script reads it. Lua's numbers are doubles,
// which hold every count exactly, and every time in microseconds.
struct Order {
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
  // What a refund goes to, or the name of a lease.
  double receipt = 0;
  // The counter's, when the charge that is being settled was made.
  double epoch = 0;
  // Lua knows no time zones, so a calendar window's edges come with the order.
  double opens = 0;
  double closes = 0;
  double next_closes = 0;

  // Asks what the entry asks. `now` is Redis's time, as near as it is known.
  static Order of(const limit::DecisionEntry& entry, WallTime now);
  // The adjustment that makes the charge with this receipt cost `units` after all.
  Order settled_on(limit::Units units, std::int64_t charge_receipt,
                   std::int64_t charge_epoch = 0) const;

  bool is_lease() const { return algorithm == limit::Algorithm::concurrency; }
  friend bool operator==(const Order&, const Order&) = default;
};

void append(std::string& program, const RunHead& head);
void append(std::string& program, const Order& order);

// A counter as its group left it. Its times are nanoseconds on Redis's clock.
struct Answer {
  // How many of the group's requests it had room for.
  std::size_t room = 0;
  WallTime now;
  Duration banned_for{};
  std::int64_t epoch = 0;
  std::vector<limit::Cell> cells;

  // Answers the entry of the group's `rank`th request, given how many were admitted.
  void fill_in(limit::DecisionEntry& entry, std::size_t rank, std::size_t admitted,
               SteadyTime heard);
  // The same, for a counter that was read or reset. That comes as it is stored, not yet advanced.
  void fill_in_reading(limit::DecisionEntry& entry, SteadyTime heard);
  // Names the charge of one request, which `later` others of the group followed.
  std::int64_t receipt(const Order& order, std::size_t later) const;
};

// Takes a reply of the script apart.
class ReplyReader {
 public:
  explicit ReplyReader(std::string_view reply);

  WallTime now() const { return now_; }
  void read(const Order& order, Answer& answer);
  std::string_view rest() const { return rest_; }
  // Whether there was less than has been read.
  bool ran_short() const { return ran_short_; }

 private:
  template <class Number>
  std::int64_t take();

  std::string_view rest_;
  bool ran_short_ = false;
  WallTime now_;
};

}  // namespace penstock::shared
