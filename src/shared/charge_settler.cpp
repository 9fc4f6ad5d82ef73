#include "shared/charge_settler.hpp"

#include <algorithm>
#include <limits>

#include "limit/counters.hpp"

namespace penstock::shared {
namespace {

using limit::DecisionEntry;
using limit::Units;

// For a charge to this node's table. Its receipt is when it stops counting there.
SteadyTime expiry_of(const DecisionEntry& entry, Instant now) {
  return now.steady + Duration(entry.charge.receipt - limit::tick_of(entry.check.rule.shape, now));
}

}  // namespace

void ChargeSettler::on_charged(DecisionEntry& entry, Instant now) {
  if (entry.check.is_concurrency()) {
    if (entry.charge.cost > 0) hold_slots(entry, now);
  } else if (!is_in_store(entry) && !entry.charge.provisional) {
    report_charge(entry, entry.charge.cost, ChargeKind::admitted, now);
  }
}

void ChargeSettler::hold_slots(DecisionEntry& entry, Instant now) {
  if (is_in_store(entry)) {
    // This node's table counts the slots that it holds itself.
    DecisionEntry own = entry;
    own.charge.cost = 0;
    local_.settle(own, entry.charge.cost, now);
  } else {
    entry.charge.receipt = writer_.new_lease_id();
  }
  BatchItem item = items_.make(entry, now);
  item.op.receipt = static_cast<double>(entry.charge.receipt);
  writer_.hold_lease(item, is_in_store(entry));
}

void ChargeSettler::settle(DecisionEntry& entry, Units cost, Instant now) {
  if (!is_shared(entry)) return local_.settle(entry, cost, now);
  if (is_in_store(entry) || entry.check.is_concurrency()) return settle_in_store(entry, cost, now);
  const DecisionEntry before = entry;
  local_.settle(entry, cost, now);
  // The store is told of a provisional charge only now, so there is never one to refund there.
  if (before.charge.provisional) {
    report_charge(entry, std::min(cost, before.charge.cost), ChargeKind::admitted, now);
  } else if (cost < before.charge.cost) {
    writer_.reduce(items_.make(entry, now), before.charge.cost - cost);
  }
  if (cost > before.charge.cost)
    report_charge(entry, cost - before.charge.cost, ChargeKind::late_cost, now);
}

void ChargeSettler::settle_in_store(DecisionEntry& entry, Units cost, Instant now) {
  BatchItem item = items_.make(entry, now);
  item.op = item.op.adjusted_to(cost, entry.charge.receipt, entry.charge.epoch);
  if (entry.check.is_concurrency()) {
    local_.settle(entry, cost, now);
  } else {
    if (cost != entry.charge.cost)
      item.expires = std::max(item.expires, settle_copy(entry, cost, now));
    entry.mark_settled(cost);
  }
  writer_.send(std::move(item));
}

// The store's reply will replace this node's copy, but it may never come. Returns when the charge
// stops counting.
SteadyTime ChargeSettler::settle_copy(DecisionEntry copy, Units cost, Instant now) {
  const limit::Shape& shape = copy.check.rule.shape;
  const Duration left =
      WallTime(std::chrono::microseconds(copy.charge.receipt)) - backend_.time_at(now);
  copy.charge.provisional = false;
  // The store's epochs are not this node's, and it is the store that knows of resets.
  copy.charge.epoch = std::numeric_limits<std::int64_t>::max();
  local_.read(copy, now);
  const bool is_untracked = copy.result.usage.used == 0 && copy.check.counters->full();
  if (is_untracked || (cost < copy.charge.cost && left <= Duration())) return now.steady;
  // The store's receipt is on its own clock, and a window's has to match exactly.
  const bool is_window = shape.algorithm == limit::Algorithm::fixed_window;
  copy.charge.receipt = limit::tick_of(shape, copy.result.as_of) +
                        (is_window ? copy.result.usage.reset : left).count();
  local_.settle(copy, cost, now);
  return expiry_of(copy, now);
}

void ChargeSettler::report_charge(const DecisionEntry& entry, Units units, ChargeKind kind,
                                  Instant now) {
  BatchItem item = items_.make(entry, now);
  item.op.cost = static_cast<double>(units);
  item.op.unsettled = 0;
  item.expires = expiry_of(entry, now);
  item.is_catch_up = kind == ChargeKind::admitted;
  if (item.expires > now.steady) writer_.send(item, entry.result.usage.used);
}

}  // namespace penstock::shared
