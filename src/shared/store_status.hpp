#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>

#include "base/digest.hpp"
#include "base/throttle.hpp"
#include "shared/settings.hpp"
#include "shared/unsynced_keys.hpp"

namespace penstock::shared {

// The health of the store, over all workers. It logs each outage once. Safe from any thread.
class StoreStatus {
 public:
  explicit StoreStatus(StoreSettings store) : settings(std::move(store)) {}
  ~StoreStatus();

  const StoreSettings settings;
  UnsyncedKeys unsynced_keys;

  // False while any worker cannot use some part of the store.
  bool is_up() const { return workers_down_ == 0; }
  std::atomic<std::uint64_t> outages = 0;
  // Calls of the script that timed out, were cut off or were answered with an error.
  std::atomic<std::uint64_t> failed_calls = 0;
  // Decisions that `on_failure` made.
  std::atomic<std::uint64_t> fallbacks = 0;
  // Charges and refunds that did not fit in the backlog during an outage.
  std::atomic<std::uint64_t> dropped_adjustments = 0;

  // `was_down`: this worker has reported the outage before.
  void on_worker_down(const redis::RedisError& error, bool was_down);
  void on_worker_up();
  void record_secret(const Digester::Key& secret);
  void warn_of_eviction(std::string_view policy);
  void record_dropped_adjustment(SteadyTime now);
  // For the backlog that a worker still has when it stops.
  void record_lost_units(std::uint64_t units) { lost_units_ += units; }

 private:
  std::mutex mutex_;
  std::atomic<unsigned> workers_down_ = 0;
  std::atomic<std::uint64_t> lost_units_ = 0;
  bool has_logged_config_error_ = false;
  std::optional<Digester::Key> secret_;
  std::once_flag eviction_warned_;
  log::Throttle drops_;
};

}  // namespace penstock::shared
