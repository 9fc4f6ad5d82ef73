#include "shared/settler.hpp"

#include <algorithm>
#include <limits>

#include "limit/counters.hpp"

namespace penstock::shared {
namespace {

using limit::DecisionEntry;
using limit::Units;

// For a charge to this node's table. Its receipt is when it stops counting there.
SteadyTime lapse_of(const DecisionEntry& entry, Instant now) {
  return now.steady + Duration(entry.charge.receipt - limit::tick_of(entry.check.rule.shape, now));
}

}  // namespace

void Settler::note_charge(DecisionEntry& entry, Instant now) {
  if (entry.check.is_concurrency()) {
    if (entry.charge.cost > 0) hold_slots(entry, now);
  } else if (!is_in_store(entry) && !entry.charge.provisional) {
    owe(entry, entry.charge.cost, Debt::admitted, now);
  }
}

void Settler::hold_slots(DecisionEntry& entry, Instant now) {
  if (is_in_store(entry)) {
    // This node's table counts the slots that it holds itself.
    DecisionEntry own = entry;
    own.charge.cost = 0;
    local_.settle(own, entry.charge.cost, now);
  } else {
    entry.charge.receipt = adjuster_.new_lease_name();
  }
  Item item = items_.make(entry, now);
  item.order.receipt = static_cast<double>(entry.charge.receipt);
  adjuster_.hold_lease(item, is_in_store(entry));
}

void Settler::settle(DecisionEntry& entry, Units cost, Instant now) {
  if (!is_shared(entry)) return local_.settle(entry, cost, now);
  if (is_in_store(entry) || entry.check.is_concurrency()) return settle_in_store(entry, cost, now);
  const DecisionEntry before = entry;
  local_.settle(entry, cost, now);
  // The store is told of a provisional charge only now, so there is never one to refund there.
  if (before.charge.provisional) {
    owe(entry, std::min(cost, before.charge.cost), Debt::admitted, now);
  } else if (cost < before.charge.cost) {
    adjuster_.reduce(items_.make(entry, now), before.charge.cost - cost);
  }
  if (cost > before.charge.cost) owe(entry, cost - before.charge.cost, Debt::late_cost, now);
}

void Settler::settle_in_store(DecisionEntry& entry, Units cost, Instant now) {
  Item item = items_.make(entry, now);
  item.order = item.order.settled_on(cost, entry.charge.receipt, entry.charge.epoch);
  if (entry.check.is_concurrency()) {
    local_.settle(entry, cost, now);
  } else {
    if (cost != entry.charge.cost)
      item.lapses = std::max(item.lapses, settle_copy(entry, cost, now));
    entry.note_settled(cost);
  }
  adjuster_.send(std::move(item));
}

// The store's answer will replace this node's copy, but it may never come. Returns when the charge
// stops counting.
SteadyTime Settler::settle_copy(DecisionEntry copy, Units cost, Instant now) {
  const limit::Shape& shape = copy.check.rule.shape;
  const Duration left =
      WallTime(std::chrono::microseconds(copy.charge.receipt)) - client_.time_at(now);
  copy.charge.provisional = false;
  // The store's epochs are not this node's, and it is the store that knows of resets.
  copy.charge.epoch = std::numeric_limits<std::int64_t>::max();
  local_.read(copy, now);
  const bool has_no_place = copy.result.usage.used == 0 && copy.check.counters->full();
  if (has_no_place || (cost < copy.charge.cost && left <= Duration())) return now.steady;
  // The store's receipt is on its own clock, and a window's has to match exactly.
  const bool is_window = shape.algorithm == limit::Algorithm::fixed_window;
  copy.charge.receipt = limit::tick_of(shape, copy.result.as_of) +
                        (is_window ? copy.result.usage.reset : left).count();
  local_.settle(copy, cost, now);
  return lapse_of(copy, now);
}

void Settler::owe(const DecisionEntry& entry, Units units, Debt debt, Instant now) {
  Item item = items_.make(entry, now);
  item.order.cost = static_cast<double>(units);
  item.order.unsettled = 0;
  item.lapses = lapse_of(entry, now);
  item.is_catch_up = debt == Debt::admitted;
  if (item.lapses > now.steady) adjuster_.send(item, entry.result.usage.used);
}

}  // namespace penstock::shared
