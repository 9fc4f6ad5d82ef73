#include "redis/settler.hpp"

#include <algorithm>
#include <limits>

#include "limit/counters.hpp"

namespace penstock::redis {
namespace {

using limit::Claim;
using limit::Units;

// For a charge to this node's table. Its receipt is when it stops counting there.
SteadyTime lapse_of(const Claim& claim, Instant now) {
  return now.steady + Duration(claim.receipt - limit::tick_of(claim.rule.shape, now));
}

}  // namespace

void Settler::note_charge(Claim& claim, Instant now) {
  if (claim.is_concurrency()) {
    if (claim.cost > 0) hold_slots(claim, now);
  } else if (!is_in_store(claim) && !claim.provisional) {
    owe(claim, claim.cost, Debt::admitted, now);
  }
}

void Settler::hold_slots(Claim& claim, Instant now) {
  if (is_in_store(claim)) {
    // This node's table counts the slots that it holds itself.
    Claim own = claim;
    own.cost = 0;
    local_.settle(own, claim.cost, now);
  } else {
    claim.receipt = adjuster_.new_lease_name();
  }
  Item item = items_.make(claim, now);
  item.order.receipt = static_cast<double>(claim.receipt);
  adjuster_.hold_lease(item, is_in_store(claim));
}

void Settler::settle(Claim& claim, Units cost, Instant now) {
  if (!is_shared(claim)) return local_.settle(claim, cost, now);
  if (is_in_store(claim) || claim.is_concurrency()) return settle_in_store(claim, cost, now);
  const Claim before = claim;
  local_.settle(claim, cost, now);
  // The store is told of a provisional charge only now, so there is never one to refund there.
  if (before.provisional) {
    owe(claim, std::min(cost, before.cost), Debt::admitted, now);
  } else if (cost < before.cost) {
    adjuster_.reduce(items_.make(claim, now), before.cost - cost);
  }
  if (cost > before.cost) owe(claim, cost - before.cost, Debt::late_cost, now);
}

void Settler::settle_in_store(Claim& claim, Units cost, Instant now) {
  Item item = items_.make(claim, now);
  item.order = item.order.settled_on(cost, claim.receipt, claim.epoch);
  if (claim.is_concurrency()) {
    local_.settle(claim, cost, now);
  } else {
    if (cost != claim.cost) item.lapses = std::max(item.lapses, settle_copy(claim, cost, now));
    claim.note_settled(cost);
  }
  adjuster_.send(std::move(item));
}

// The store's answer will replace this node's copy, but it may never come. Returns when the charge
// stops counting.
SteadyTime Settler::settle_copy(Claim copy, Units cost, Instant now) {
  const limit::Shape& shape = copy.rule.shape;
  const Duration left = WallTime(std::chrono::microseconds(copy.receipt)) - client_.time_at(now);
  copy.provisional = false;
  // The store's epochs are not this node's, and it is the store that knows of resets.
  copy.epoch = std::numeric_limits<std::int64_t>::max();
  local_.read(copy, now);
  const bool has_no_place = copy.standing.used == 0 && copy.counters->full();
  if (has_no_place || (cost < copy.cost && left <= Duration())) return now.steady;
  // The store's receipt is on its own clock, and a window's has to match exactly.
  const bool is_window = shape.algorithm == limit::Algorithm::fixed_window;
  copy.receipt =
      limit::tick_of(shape, copy.as_of) + (is_window ? copy.standing.reset : left).count();
  local_.settle(copy, cost, now);
  return lapse_of(copy, now);
}

void Settler::owe(const Claim& claim, Units units, Debt debt, Instant now) {
  Item item = items_.make(claim, now);
  item.order.cost = static_cast<double>(units);
  item.order.unsettled = 0;
  item.lapses = lapse_of(claim, now);
  item.is_catch_up = debt == Debt::admitted;
  if (item.lapses > now.steady) adjuster_.send(item, claim.standing.used);
}

}  // namespace penstock::redis
