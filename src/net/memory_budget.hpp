#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

#include "base/time.hpp"

namespace penstock::net {

// Bytes, by IpAddress::caller_id().
using MemoryByCaller = boost::unordered_flat_map<std::uint64_t, std::size_t>;

// `buffer_memory`: how much all workers hold together, and whose memory has to go when that is too
// much. Safe from any thread.
class MemoryBudget {
 public:
  MemoryBudget(std::size_t workers, std::size_t limit) : workers_(workers), limit_(limit) {}

  std::size_t worker_count() const { return workers_.size(); }
  std::size_t limit() const { return limit_.load(std::memory_order_relaxed); }
  void set_limit(std::size_t bytes) { limit_ = bytes; }

  // Below this there is memory to spare.
  std::size_t spare_level() const { return limit() / 8 * 3; }
  // Above the first, what can wait is paused. Above the second, callers are refused until the total
  // is down to the third. The rest of the limit is for what comes in before a worker can react.
  std::size_t pause_level() const { return limit() / 8 * 5; }
  std::size_t refusal_level() const { return limit() / 8 * 7; }
  std::size_t recovery_level() const { return limit() / 8 * 6; }

  void publish(std::size_t worker, std::size_t bytes);
  std::size_t total() const;
  // The highest total since the last call.
  std::size_t take_peak() { return peak_.exchange(total()); }

  // Takes what each caller holds on this worker, and returns how much of that it has to give up.
  // The callers that hold most over all workers are cut down to one level.
  MemoryByCaller find_excess(std::size_t worker, MemoryByCaller held, SteadyTime now);

  // Before any worker runs. `alert` is called from other workers' threads.
  void set_alert(std::size_t worker, std::function<void()> alert);
  void alert_others(std::size_t worker) const;

  // Requests and connections that were given up for lack of memory.
  std::atomic<std::uint64_t> refusals = 0;

 private:
  struct alignas(64) Worker {
    std::atomic<std::size_t> held = 0;
    std::function<void()> alert;
    // Under the mutex.
    MemoryByCaller callers;
    SteadyTime reported_at = SteadyTime::min();
  };

  std::deque<Worker> workers_;
  std::atomic<std::size_t> limit_;
  std::atomic<std::size_t> peak_ = 0;
  std::mutex mutex_;
};

}  // namespace penstock::net
