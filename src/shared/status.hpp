#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "base/digest.hpp"
#include "base/throttle.hpp"
#include "redis/session.hpp"
#include "shared/settings.hpp"
#include "shared/unsynced_keys.hpp"

namespace penstock::shared {

// How the store is doing, over all workers. It logs each outage once. Safe from any thread.
class Status {
 public:
  explicit Status(StoreSettings store) : settings(std::move(store)) {}
  ~Status();

  const StoreSettings settings;
  UnsyncedKeys unsynced_keys;

  // False while any worker cannot use some part of the store.
  bool is_up() const { return troubled_workers_ == 0; }
  std::atomic<std::uint64_t> outages = 0;
  // Calls of the script that timed out, were cut off or were answered with an error.
  std::atomic<std::uint64_t> failed_calls = 0;
  // Decisions that fell to `on_failure`.
  std::atomic<std::uint64_t> fallbacks = 0;
  // Charges and refunds that found no room to wait for the store's return.
  std::atomic<std::uint64_t> dropped_adjustments = 0;

  // `is_new`: this worker had no trouble before.
  void note_trouble(const redis::Trouble& trouble, bool is_new);
  void note_recovery();
  void note_secret(const Digester::Key& secret);
  void note_eviction_policy(std::string_view policy);
  void note_dropped_adjustment(SteadyTime now);
  // For what a worker still owes the store when it stops.
  void note_untold(std::uint64_t units) { untold_units_ += units; }

 private:
  std::mutex mutex_;
  std::atomic<unsigned> troubled_workers_ = 0;
  std::atomic<std::uint64_t> untold_units_ = 0;
  bool has_logged_rejection_ = false;
  std::optional<Digester::Key> secret_;
  std::once_flag eviction_noted_;
  log::Throttle drops_;
};

}  // namespace penstock::shared
