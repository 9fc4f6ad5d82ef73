#pragma once

#include "net/loop.hpp"
#include "net/memory_budget.hpp"

namespace penstock::server {

// Left to itself, malloc keeps what a flood or an old config took. This makes it give that back.
class HeapTrimmer {
 public:
  HeapTrimmer(net::Loop& loop, net::MemoryBudget& budget);

  // For memory that the budget does not count.
  void trim_soon() { is_due_ = true; }

 private:
  void check();

  net::MemoryBudget& budget_;
  net::Deadline next_check_;
  std::size_t peak_ = 0;
  bool is_due_ = false;
};

}  // namespace penstock::server
