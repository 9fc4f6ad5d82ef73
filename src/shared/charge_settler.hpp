#pragma once

#include "limit/local_store.hpp"
#include "shared/background_writer.hpp"

namespace penstock::shared {

// Handles an entry from its admission to its final cost. It updates this node's copy of the
// counter, and gives the background writer whatever the store still has to be sent.
class ChargeSettler {
 public:
  ChargeSettler(limit::LocalStore& local, const StoreBackend& backend, BatchItemFactory& items,
                BackgroundWriter& writer)
      : local_(local), backend_(backend), items_(items), writer_(writer) {}

  // For a shared entry whose charge is confirmed, whether the store or the fallback made it.
  void on_charged(limit::DecisionEntry& entry, Instant now);
  void settle(limit::DecisionEntry& entry, limit::Units cost, Instant now);

 private:
  // What this node admitted on its own, or what a response cost beyond that.
  enum class ChargeKind { admitted, late_cost };

  void hold_slots(limit::DecisionEntry& entry, Instant now);
  void settle_in_store(limit::DecisionEntry& entry, limit::Units cost, Instant now);
  SteadyTime settle_copy(limit::DecisionEntry copy, limit::Units cost, Instant now);
  void report_charge(const limit::DecisionEntry& entry, limit::Units units, ChargeKind kind,
                     Instant now);

  limit::LocalStore& local_;
  const StoreBackend& backend_;
  BatchItemFactory& items_;
  BackgroundWriter& writer_;
};

}  // namespace penstock::shared
