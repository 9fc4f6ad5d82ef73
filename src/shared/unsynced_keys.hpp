#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "base/digest.hpp"
#include "base/time.hpp"

namespace penstock::shared {

// The keys for which some worker has admitted requests that it has not yet reported to the store.
// Workers reconnect one by one, and until the last has caught up, the store's count for such a key
// is too low. Safe from any thread, and costs one atomic read while there are no such keys.
class UnsyncedKeys {
 public:
  // A catch-up that has been given to the batcher is in the store after this long.
  static constexpr Duration delivery_time = std::chrono::milliseconds(10);

  // Marks a key for as long as it lives.
  class Mark {
   public:
    Mark(UnsyncedKeys& unsynced_keys, const Digest& key);
    Mark(const Mark&) = delete;
    ~Mark();

   private:
    UnsyncedKeys& unsynced_keys_;
    Digest key_;
  };

  // From when the store's count is complete: SteadyTime::max() while the key is marked.
  SteadyTime synced_at(const Digest& key) const;
  void forget_synced(SteadyTime now);

 private:
  struct KeyState {
    std::size_t marks = 0;
    SteadyTime delivered_at;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Digest, KeyState, Digest::Hash> keys_;
  std::atomic<bool> is_empty_ = true;
  // Whether forget_synced() has any key to look at.
  bool has_deliveries_ = false;
};

}  // namespace penstock::shared
