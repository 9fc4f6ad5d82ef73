#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "base/digest.hpp"
#include "base/time.hpp"

namespace penstock::shared {

// The keys for which some worker has admitted requests that the store has yet to hear of. Workers
// find the store back one by one, and until the last has caught up, its count for such a key is too
// low to go by. Safe from any thread, and one atomic read while nothing is owed.
class UnsyncedKeys {
 public:
  // A catch-up that has been handed over is in the store by then.
  static constexpr Duration delivery = std::chrono::milliseconds(10);

  // Marks a key for as long as it lives.
  class Debt {
   public:
    Debt(UnsyncedKeys& unsynced_keys, const Digest& key);
    Debt(const Debt&) = delete;
    ~Debt();

   private:
    UnsyncedKeys& unsynced_keys_;
    Digest key_;
  };

  // From when the store's count is whole: the end of time while a debt stands.
  SteadyTime settled_at(const Digest& key) const;
  void forget_settled(SteadyTime now);

 private:
  struct Account {
    std::size_t debts = 0;
    SteadyTime delivered_at;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Digest, Account, Digest::Hash> accounts_;
  std::atomic<bool> is_empty_ = true;
  // Whether a debt has ended since the last look.
  bool has_deliveries_ = false;
};

}  // namespace penstock::shared
