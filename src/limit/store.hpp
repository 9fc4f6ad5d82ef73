#pragma once

#include "limit/decision.hpp"

namespace penstock::limit {

// `unavailable`: the shared store is down, and the config says to deny or the purpose is to reset.
// Such a reset may have cleared some of its counters, or may yet. The numbers are part of the
// handover's format.
enum class Verdict { admitted = 0, refused = 1, pending = 2, unavailable = 3 };

// Where counts are kept, as one worker sees it.
class Store {
 public:
  virtual ~Store() = default;

  // Charges every entry or none. After `pending`, call it again or withdraw().
  virtual Verdict decide(Decision& decision, Instant now) = 0;
  virtual void withdraw(Decision& decision) = 0;
  // Replaces a charged entry's cost, once. A concurrency slot is freed by settling on 0.
  virtual void settle(DecisionEntry& entry, Units cost, Instant now) = 0;

  // Whether all that it was told has reached the counters.
  virtual bool is_idle() const { return true; }
  // Whether it keeps charges for a shared store that is down.
  virtual bool has_unsynced_charges() const { return false; }
};

}  // namespace penstock::limit
