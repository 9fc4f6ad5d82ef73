#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <utility>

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
    Mark(UnsyncedKeys& unsynced_keys, const Digest& key)
        : unsynced_keys_(unsynced_keys), key_(key) {
      const std::lock_guard lock(unsynced_keys_.mutex_);
      ++unsynced_keys_.keys_[key_].marks;
      unsynced_keys_.is_empty_ = false;
    }

    Mark(const Mark&) = delete;

    ~Mark() {
      const std::lock_guard lock(unsynced_keys_.mutex_);
      KeyState& state = unsynced_keys_.keys_.find(key_)->second;
      --state.marks;
      state.delivered_at = Instant::now().steady + delivery_time;
      unsynced_keys_.has_deliveries_ = true;
    }

   private:
    UnsyncedKeys& unsynced_keys_;
    Digest key_;
  };

  // From when the store's count is complete: SteadyTime::max() while the key is marked.
  SteadyTime synced_at(const Digest& key) const {
    if (is_empty_) return SteadyTime::min();
    const std::lock_guard lock(mutex_);
    const auto found = keys_.find(key);
    if (found == keys_.end()) return SteadyTime::min();
    return found->second.marks > 0 ? SteadyTime::max() : found->second.delivered_at;
  }

  void forget_synced(SteadyTime now) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(has_deliveries_, false)) return;
    std::erase_if(keys_, [&](const auto& entry) {
      const auto& [marks, delivered_at] = entry.second;
      has_deliveries_ = has_deliveries_ || (marks == 0 && delivered_at > now);
      return marks == 0 && delivered_at <= now;
    });
    is_empty_ = keys_.empty();
  }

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
