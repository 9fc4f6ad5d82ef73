#pragma once

#include "limit/local_store.hpp"
#include "shared/adjuster.hpp"

namespace penstock::shared {

// Sees an entry through from its admission to its final cost. It keeps this node's copy in step,
// and hands the adjuster whatever the store has yet to hear.
class Settler {
 public:
  Settler(limit::LocalStore& local, const Client& client, Items& items, Adjuster& adjuster)
      : local_(local), client_(client), items_(items), adjuster_(adjuster) {}

  // For a shared entry whose charge stands, whether the store made it or this node in its place.
  void note_charge(limit::DecisionEntry& entry, Instant now);
  void settle(limit::DecisionEntry& entry, limit::Units cost, Instant now);

 private:
  // What this node found room for, or what a response cost beyond that.
  enum class Debt { admitted, late_cost };

  void hold_slots(limit::DecisionEntry& entry, Instant now);
  void settle_in_store(limit::DecisionEntry& entry, limit::Units cost, Instant now);
  SteadyTime settle_copy(limit::DecisionEntry copy, limit::Units cost, Instant now);
  void owe(const limit::DecisionEntry& entry, limit::Units units, Debt debt, Instant now);

  limit::LocalStore& local_;
  const Client& client_;
  Items& items_;
  Adjuster& adjuster_;
};

}  // namespace penstock::shared
