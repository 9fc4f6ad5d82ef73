#pragma once

#include <malloc.h>
#include <algorithm>

#include "net/loop.hpp"
#include "net/memory_budget.hpp"

namespace penstock::server {

// Left to itself, malloc keeps what a flood or an old config took. This makes it give that back.
class HeapTrimmer {
 public:
  HeapTrimmer(net::Loop& loop, net::MemoryBudget& budget)
      : budget_(budget), next_check_(loop, [this] { check(); }) {
    // Unless they are set, these rise by themselves, until each thread keeps up to 64 MiB unused.
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
    next_check_.set(trim_interval);
  }

  // For memory that the budget does not count.
  void trim_soon() { is_due_ = true; }

 private:
  static constexpr Duration trim_interval = std::chrono::milliseconds(500);
  static constexpr std::size_t min_bytes_to_trim = 1 << 20;

  void check() {
    next_check_.set(trim_interval);
    peak_ = std::max(peak_, budget_.take_peak());
    const std::size_t held = budget_.total();
    const bool has_fallen = peak_ > 2 * held + min_bytes_to_trim;
    if (!std::exchange(is_due_, false) && !has_fallen) return;
    malloc_trim(0);
    peak_ = held;
  }

  net::MemoryBudget& budget_;
  net::Deadline next_check_;
  std::size_t peak_ = 0;
  bool is_due_ = false;
};

}  // namespace penstock::server
