#include "limit/wait_queue.hpp"

#include <algorithm>
#include <cassert>

namespace penstock::limit {

Units WaitQueue::units_ahead_of(const Decision& decision) const {
  std::uint64_t units = units_;
  // A new request goes behind all others. One that has waited keeps its turn in every queue, so
  // that two requests can never each be waiting for the other.
  if (decision.queue) {
    units = 0;
    for (const Waiter& waiter : waiters_) {
      if (waiter.turn >= decision.turn) break;
      units += waiter.units;
    }
  }
  return static_cast<Units>(std::min<std::uint64_t>(units, unlimited));
}

void WaitQueue::join(const Decision& decision, Units units) {
  assert(decision.waker != nullptr && !full());
  waiters_.insert(std::ranges::upper_bound(waiters_, decision.turn, {}, &Waiter::turn),
                  {decision.turn, units, decision.waker, decision.ticket});
  units_ += units;
}

void WaitQueue::leave(const Decision& decision) {
  const auto waiter = std::ranges::lower_bound(waiters_, decision.turn, {}, &Waiter::turn);
  assert(waiter != waiters_.end() && waiter->turn == decision.turn);
  units_ -= waiter->units;
  waiters_.erase(waiter);
}

void WaitQueue::wake_first() const { waiters_.front().waker->wake(waiters_.front().ticket); }

}  // namespace penstock::limit
