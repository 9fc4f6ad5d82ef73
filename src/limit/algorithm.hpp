#pragma once

#include <cstdint>
#include <span>

#include "limit/rule.hpp"

// The algorithms, as pure functions of a rule, a counter's state and the time.
namespace penstock::limit {

// Nanoseconds on the clock that a shape runs on.
using Tick = std::int64_t;

inline Tick tick_of(const Shape& shape, Instant now) {
  return (shape.follows_clock ? now.wall.time_since_epoch() : now.steady.time_since_epoch())
      .count();
}

// A counter's state is a few cells, all zero when it is new:
//
//   fixed window    {the window's end, units used}
//   sliding window  {when they come back, units used} for each slice, newest first
//   token bucket    {when it is full again, units missing}, {last refill, part of a unit earned}
//   concurrency     {never, requests in flight}
//
// So the first cell's time is always when the counter can be forgotten.
struct Cell {
  Tick time = 0;
  Units units = 0;

  friend bool operator==(const Cell&, const Cell&) = default;
};
using State = std::span<Cell>;

inline constexpr std::size_t max_width = max_cells + 1;

// How many cells a state has.
std::size_t width_of(const Shape& shape);

// Brings the state up to `now`. The other functions expect this to have been done.
void advance(const Rule& rule, State state, Tick now);

// How long until `units` have found room, taking it as it comes: zero if they fit now. A
// concurrency limit cannot know, and says `never`.
Duration wait_for(const Rule& rule, State state, Units units, Tick now);

// Charges whether or not there is room. Returns a receipt for refund().
Tick charge(const Rule& rule, State state, Units units, Tick now);

// Gives back as much of `units` as the charge with this receipt still holds.
void refund(const Rule& rule, State state, Units units, Tick receipt, Tick now);

Usage usage_of(const Rule& rule, State state, Tick now);

}  // namespace penstock::limit
