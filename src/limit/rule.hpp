#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace penstock::limit {

class Calendar;

// What a limit counts: requests, or whatever their costs are in.
using Units = std::int64_t;

// The largest quota or cost. It is also the largest number that a RateLimit field can carry.
inline constexpr Units max_units = 999'999'999'999'999;
// A quota that no count can reach.
inline constexpr Units unlimited = 4 * max_units;
inline constexpr unsigned default_cells = 10;
inline constexpr unsigned max_cells = 100;
// The wait of a request that is larger than its limit.
inline constexpr Duration never = Duration::max();

// The numbers are part of the state file's format.
enum class Algorithm : std::uint8_t {
  fixed_window = 0,
  sliding_window = 1,
  token_bucket = 2,
  concurrency = 3,
};

// What gives a counter's state its meaning. It is the same for all of a limit's keys and cannot
// change while they live.
struct Shape {
  Algorithm algorithm = Algorithm::fixed_window;
  // Windows begin where the wall clock says. Everything else runs on the steady clock.
  bool follows_clock = false;
  // A sliding window's slices per period.
  unsigned cells = 0;
  // For a calendar window, its usual length.
  Duration period{};

  friend bool operator==(const Shape&, const Shape&) = default;
};

// What one plan, or one client, is given.
struct Allowance {
  Units quota = 0;
  Units capacity = 0;

  bool is_unlimited() const { return quota == unlimited; }
};

// How one key is limited. All but the shape may differ from key to key and from one request to
// the next.
struct Rule {
  Shape shape;
  // Units per period, or in flight.
  Units quota = 0;
  // The most that fits at once: the quota, or a token bucket's size.
  Units capacity = 0;
  // Set when windows are calendar days, weeks or months.
  const Calendar* calendar = nullptr;
};

// How much of a counter is used.
struct Usage {
  Units used = 0;
  Units remaining = 0;
  // Until some of what is used comes back.
  Duration reset{};
  // The period; for a calendar window, the length of this one.
  Duration window{};
};

}  // namespace penstock::limit
