#include "limit/algorithm.hpp"

#include <algorithm>
#include <limits>

#include "limit/calendar.hpp"

namespace penstock::limit {
namespace {

__extension__ using Wide = __int128;

constexpr Tick forever = std::numeric_limits<Tick>::max();
constexpr Tick max_wait_ticks = Duration(std::chrono::years(100)).count();

Tick period_of(const Rule& rule) { return rule.shape.period.count(); }

Tick capped(Wide wait) { return static_cast<Tick>(std::min<Wide>(wait, max_wait_ticks)); }

// Counts stop growing short of `unlimited`, and far short of overflow.
void add(Cell& cell, Units units) { cell.units = std::min(cell.units + units, 2 * max_units); }

void subtract(Cell& cell, Units units) { cell.units -= std::min(cell.units, units); }

Units used(const Rule& rule, State state) {
  if (rule.shape.algorithm != Algorithm::sliding_window) return state[0].units;
  Units sum = 0;
  for (const Cell& cell : state) sum += cell.units;
  return sum;
}

namespace fixed {

Tick end_of_new_window(const Rule& rule, Tick now) {
  if (rule.calendar != nullptr) {
    return rule.calendar->window_at(WallTime(Duration(now))).end.time_since_epoch().count();
  }
  return now + period_of(rule) - (rule.shape.follows_clock ? now % period_of(rule) : 0);
}

void advance(const Rule& rule, Cell& window, Tick now) {
  if (window.time <= now || window.units == 0) {
    window = {end_of_new_window(rule, now), 0};
  } else if (rule.calendar != nullptr || window.time - now > period_of(rule)) {
    // If the clock has been set back, what was used stands, but only for the present window.
    window.time = std::min(window.time, end_of_new_window(rule, now));
  }
}

Tick wait_for(const Rule& rule, const Cell& window, Units units, Tick now) {
  const Units full_windows = (units - 1) / rule.quota;
  const bool rest_fits_now = window.units + units - full_windows * rule.quota <= rule.quota;
  return capped(window.time - now + Wide{full_windows - (rest_fits_now ? 1 : 0)} * period_of(rule));
}

}  // namespace fixed

namespace sliding {

Tick slice_of(const Rule& rule) {
  return (period_of(rule) + rule.shape.cells - 1) / rule.shape.cells;
}

void advance(const Rule& rule, State cells, Tick now) {
  for (Cell& cell : cells) {
    if (cell.time <= now) cell.units = 0;
    cell.time = std::min(cell.time, now + period_of(rule));
  }
}

// Until at most `allowed` units are in use.
Tick wait_until_down_to(State cells, Units allowed, Tick now) {
  for (const Cell& cell : cells) {
    allowed -= cell.units;
    if (allowed < 0) return cell.time - now;
  }
  return 0;
}

Tick wait_for(const Rule& rule, State cells, Units units, Tick now) {
  const Units full_periods = (units - 1) / rule.quota;
  const Units rest = units - full_periods * rule.quota;
  return capped(wait_until_down_to(cells, rule.quota - rest, now) +
                Wide{full_periods} * period_of(rule));
}

Tick charge(const Rule& rule, State cells, Units units, Tick now) {
  const Tick slice = slice_of(rule);
  const Tick last_request = cells[0].time - period_of(rule);
  if (cells[0].units > 0 && last_request / slice != now / slice) {
    // The oldest is empty, unless a restart has moved the slices' edges.
    add(cells[cells.size() - 2], cells.back().units);
    std::shift_right(cells.begin(), cells.end(), 1);
    cells[0] = {};
  }
  add(cells[0], units);
  return cells[0].time = now + period_of(rule);
}

void refund(const Rule& rule, State cells, Units units, Tick receipt) {
  const Tick slice = slice_of(rule);
  for (Cell& cell : cells) {
    if ((cell.time - period_of(rule)) / slice == (receipt - period_of(rule)) / slice) {
      return subtract(cell, units);
    }
  }
}

}  // namespace sliding

namespace bucket {

// A unit is earned for each `period` of progress, and each nanosecond brings `quota` of it.
Tick time_to_earn(const Rule& rule, State state, Units units) {
  if (units <= 0) return 0;
  if (rule.quota == 0) return period_of(rule);
  return capped((Wide{units} * period_of(rule) - state[1].units + rule.quota - 1) / rule.quota);
}

void update_full_time(const Rule& rule, State state, Tick now) {
  state[0].time = now + time_to_earn(rule, state, state[0].units);
}

void advance(const Rule& rule, State state, Tick now) {
  Cell& refill = state[1];
  Wide progress = refill.units + Wide{std::max<Tick>(now - refill.time, 0)} * rule.quota;
  if (progress >= period_of(rule)) {
    const Wide earned = progress / period_of(rule);
    subtract(state[0], static_cast<Units>(std::min<Wide>(earned, unlimited)));
    progress -= earned * period_of(rule);
  }
  if (state[0].time <= now) state[0].units = 0;
  refill = {now, state[0].units == 0 ? 0 : static_cast<Units>(progress)};
  update_full_time(rule, state, now);
}

// The receipt is when the charge would have been refilled. What has been refilled is not refunded.
void refund(const Rule& rule, State state, Units units, Tick receipt, Tick now) {
  if (receipt <= now) return;
  const Wide outstanding = (Wide{receipt - now - 1} * rule.quota) / period_of(rule) + 1;
  subtract(state[0], static_cast<Units>(std::min<Wide>(units, outstanding)));
  if (state[0].units == 0) state[1].units = 0;
  update_full_time(rule, state, now);
}

}  // namespace bucket

}  // namespace

std::size_t width_of(const Shape& shape) {
  // A period can overlap one extra slice.
  if (shape.algorithm == Algorithm::sliding_window) return shape.cells + 1;
  return shape.algorithm == Algorithm::token_bucket ? 2 : 1;
}

void advance(const Rule& rule, State state, Tick now) {
  switch (rule.shape.algorithm) {
    case Algorithm::fixed_window: return fixed::advance(rule, state[0], now);
    case Algorithm::sliding_window: return sliding::advance(rule, state, now);
    case Algorithm::token_bucket: return bucket::advance(rule, state, now);
    case Algorithm::concurrency: return;
  }
}

Duration wait_for(const Rule& rule, State state, Units units, Tick now) {
  if (rule.capacity == 0) return never;
  const Units lacking = used(rule, state) + units - rule.capacity;
  if (lacking <= 0 || units == 0) return {};
  switch (rule.shape.algorithm) {
    case Algorithm::fixed_window: return Duration(fixed::wait_for(rule, state[0], units, now));
    case Algorithm::sliding_window: return Duration(sliding::wait_for(rule, state, units, now));
    case Algorithm::token_bucket: return Duration(bucket::time_to_earn(rule, state, lacking));
    case Algorithm::concurrency: break;
  }
  return never;
}

Tick charge(const Rule& rule, State state, Units units, Tick now) {
  if (rule.shape.algorithm == Algorithm::sliding_window) {
    return sliding::charge(rule, state, units, now);
  }
  add(state[0], units);
  if (rule.shape.algorithm == Algorithm::token_bucket) bucket::update_full_time(rule, state, now);
  if (rule.shape.algorithm == Algorithm::concurrency) state[0].time = forever;
  return state[0].time;
}

void refund(const Rule& rule, State state, Units units, Tick receipt, Tick now) {
  switch (rule.shape.algorithm) {
    case Algorithm::fixed_window:
      if (state[0].time == receipt) subtract(state[0], units);
      return;
    case Algorithm::sliding_window: return sliding::refund(rule, state, units, receipt);
    case Algorithm::token_bucket: return bucket::refund(rule, state, units, receipt, now);
    case Algorithm::concurrency:
      subtract(state[0], units);
      if (state[0].units == 0) state[0].time = now;
      return;
  }
}

Usage usage_of(const Rule& rule, State state, Tick now) {
  Usage usage{.used = used(rule, state), .window = rule.shape.period};
  usage.remaining = std::max<Units>(rule.capacity - usage.used, 0);
  if (rule.shape.algorithm == Algorithm::fixed_window) {
    usage.reset = Duration(state[0].time - now);
  } else if (rule.shape.algorithm != Algorithm::concurrency && usage.used > 0 &&
             rule.capacity > 0) {
    usage.reset = wait_for(rule, state, usage.remaining + 1, now);
  }
  if (rule.calendar != nullptr) {
    usage.window = rule.calendar->window_at(WallTime(Duration(now))).length;
  }
  return usage;
}

}  // namespace penstock::limit
