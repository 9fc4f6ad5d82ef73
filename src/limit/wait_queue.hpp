#pragma once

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
  Units units_ahead_of(const Decision& decision) const;

  void join(const Decision& decision, Units units);
  void leave(const Decision& decision);
  void wake_first() const;

 private:
  struct Waiter {
    std::uint64_t turn;
    Units units;
    Waker* waker;
    std::uint64_t ticket;
  };

  std::deque<Waiter> waiters_;
  // Unsigned, since a full queue of the largest costs is beyond Units.
  std::uint64_t units_ = 0;
};

}  // namespace penstock::limit
