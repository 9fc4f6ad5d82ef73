#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

namespace penstock::limit {

enum class Event { would_refuse, missing_cost, overflow };

// What has happened to one limit that an operator should know of. The limiter never reads it.
class EventCounts {
 public:
  void add(Event event) { of(event).total.fetch_add(1, std::memory_order_relaxed); }
  std::uint64_t total(Event event) { return of(event).total.load(std::memory_order_relaxed); }

  // How many there have been since the last call. For one thread only.
  std::uint64_t take_new_count(Event event) {
    const std::uint64_t now = total(event);
    return now - std::exchange(of(event).taken, now);
  }

 private:
  struct Count {
    std::atomic<std::uint64_t> total = 0;
    std::uint64_t taken = 0;
  };

  Count& of(Event event) { return counts_[static_cast<std::size_t>(event)]; }

  std::array<Count, 3> counts_;
};

}  // namespace penstock::limit
