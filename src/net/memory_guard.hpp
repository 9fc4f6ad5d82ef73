#pragma once

#include "base/throttle.hpp"
#include "net/loop.hpp"
#include "net/memory_budget.hpp"

namespace penstock::net {

// Keeps one worker within the budget. While there is room, it only publishes the worker's total now
// and then. When there is none, it lists the memory of the loop's objects, and drops the excess.
class MemoryGuard {
 public:
  // `free_spares` frees what the worker keeps only for reuse.
  MemoryGuard(Loop& loop, MemoryBudget& budget, std::size_t worker, Callback free_spares);
  ~MemoryGuard() { loop_.watch_memory(nullptr, nullptr); }

 private:
  void on_memory_changed();
  void on_tick();
  void publish();
  void free_spares();
  void make_room();
  std::size_t refuse_largest(std::vector<MemoryUse> uses, MemoryByCaller excess) const;

  Loop& loop_;
  MemoryBudget& budget_;
  const std::size_t worker_;
  Callback free_other_spares_;
  Deadline tick_{loop_, [this] { on_tick(); }};
  SteadyTime spares_freed_at_;
  // If the last report left the work to other workers, the next one waits until this much is in
  // use.
  std::ptrdiff_t next_report_at_ = 0;
  log::Throttle warnings_;
};

}  // namespace penstock::net
