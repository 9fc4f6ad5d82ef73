#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "shared/client.hpp"
#include "shared/order.hpp"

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
  std::string stem;
};

// An order and the counter that it is for. It points at nothing that a reload frees.
struct Item {
  std::shared_ptr<const SharedLimit> limit;
  Digest fingerprint;
  // The key of this node's copy.
  Digest key;
  Order order;
  // For an adjustment that has to wait: when it no longer matters.
  SteadyTime lapses;
  // It tells of what this node found room for on its own.
  bool is_catch_up = false;

  // Where the counter is, set by Batcher::locate().
  Digest caller;
  unsigned slot = 0;
};

// Makes items of entries, and keeps what the items of one limit have in common.
class Items {
 public:
  Items(std::string prefix, const Client& client) : prefix_(std::move(prefix)), client_(client) {}

  Item make(const limit::DecisionEntry& entry, Instant now);
  // Lets go of the limits that nothing has met for a while, as a reload may have removed them.
  void drop_unused(SteadyTime now);

 private:
  struct KnownLimit {
    std::shared_ptr<const SharedLimit> limit;
    SteadyTime last_met;
  };

  std::string prefix_;
  const Client& client_;
  std::unordered_map<const limit::Counters*, KnownLimit> limits_;
};

}  // namespace penstock::shared
