#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "limit/calendar.hpp"
#include "limit/counters.hpp"
#include "shared/script_protocol.hpp"
#include "shared/store_backend.hpp"

namespace penstock::shared {

inline bool is_shared(const limit::DecisionEntry& entry) {
  return entry.result.counted_by != limit::CountedBy::node;
}
inline bool is_in_store(const limit::DecisionEntry& entry) {
  return entry.result.counted_by == limit::CountedBy::store;
}

// A limit whose counters are in the store.
struct SharedLimit {
  // This node's copy of them, as last seen.
  std::shared_ptr<limit::Counters> counters;
  std::string key_prefix;
};

// An op and the counter that it is for. It points at nothing that a reload frees.
struct BatchItem {
  std::shared_ptr<const SharedLimit> limit;
  Digest fingerprint;
  // The key of this node's copy.
  Digest key;
  CounterOp op;
  // For an adjustment that has to wait: when it no longer matters.
  SteadyTime expires;
  // It reports what this node admitted on its own during an outage.
  bool is_catch_up = false;

  // Where the counter is, set by Batcher::locate().
  Digest caller;
  unsigned slot = 0;
};

// Makes items from decision entries, and caches what the items of one limit have in common.
class BatchItemFactory {
 public:
  BatchItemFactory(std::string prefix, const StoreBackend& backend)
      : prefix_(std::move(prefix)), backend_(backend) {}

  BatchItem make(const limit::DecisionEntry& entry, Instant now) {
    const limit::CounterCheck& check = entry.check;
    auto& [limit, last_used] = limits_[check.counters];
    last_used = now.steady;
    if (!limit) {
      limit = std::make_shared<SharedLimit>(
          SharedLimit{check.counters->shared_from_this(),
                      counter_key_prefix(prefix_, check.counters->identity())});
    }
    const WallTime time = backend_.time_at(now);
    Duration lifetime = check.is_concurrency() ? std::chrono::seconds(10) : check.rule.shape.period;
    if (check.rule.calendar != nullptr) lifetime = check.rule.calendar->window_at(time).end - time;
    return {limit, check.fingerprint, entry.result.key, CounterOp::of(entry, time),
            now.steady + lifetime};
  }

  // Drops the limits that have not been used for a while, since a reload may have removed them.
  void drop_unused(SteadyTime now) {
    std::erase_if(limits_, [now](const auto& entry) {
      const auto& [limit, last_used] = entry.second;
      return limit.use_count() == 1 && last_used + std::chrono::seconds(1) < now;
    });
  }

 private:
  struct CachedLimit {
    std::shared_ptr<const SharedLimit> limit;
    SteadyTime last_used;
  };

  std::string prefix_;
  const StoreBackend& backend_;
  std::unordered_map<const limit::Counters*, CachedLimit> limits_;
};

}  // namespace penstock::shared
