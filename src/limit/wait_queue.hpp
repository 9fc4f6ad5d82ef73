#pragma once

#include <algorithm>
#include <cassert>
#include <deque>

#include "limit/store.hpp"

namespace penstock::limit {

// The requests that wait for room in one counter, in the order they arrived.
class WaitQueue {
 public:
  static constexpr std::size_t max_length = 10'000;

  bool empty() const { return waiters_.empty(); }
  bool full() const { return waiters_.size() >= max_length; }

  // What those ask for who go before this decision, whether or not it is in the queue.
  Units units_ahead_of(const Decision& decision) const {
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

  void join(const Decision& decision, Units units) {
    assert(decision.waker != nullptr && !full());
    waiters_.insert(std::ranges::upper_bound(waiters_, decision.turn, {}, &Waiter::turn),
                    {decision.turn, units, decision.waker, decision.waiter_id});
    units_ += units;
  }

  void leave(const Decision& decision) {
    const auto waiter = std::ranges::lower_bound(waiters_, decision.turn, {}, &Waiter::turn);
    assert(waiter != waiters_.end() && waiter->turn == decision.turn);
    units_ -= waiter->units;
    waiters_.erase(waiter);
  }

  void wake_first() const { waiters_.front().waker->wake(waiters_.front().waiter_id); }

 private:
  struct Waiter {
    std::uint64_t turn;
    Units units;
    Waker* waker;
    std::uint64_t waiter_id;
  };

  std::deque<Waiter> waiters_;
  // Unsigned, since a full queue of the largest costs is beyond Units.
  std::uint64_t units_ = 0;
};

}  // namespace penstock::limit
