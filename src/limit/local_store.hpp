#pragma once

#include <functional>
#include <vector>

#include "limit/algorithm.hpp"
#include "limit/store.hpp"

namespace penstock::limit {

struct Shard;

// Decides on the counters in this process's memory. It locks every counter of a decision, looks at
// all of them, and only then charges. Each worker has its own; they meet in the Counters.
class LocalStore final : public Store {
 public:
  using KeyTest = std::function<bool(const Digest&)>;

  Verdict decide(Decision& decision, Instant now) override;
  void withdraw(Decision& decision) override;
  void settle(DecisionEntry& entry, Units cost, Instant now) override;
  // Answers the entry, and changes no counter.
  void read(DecisionEntry& entry, Instant now);

  // The two halves of decide(), for a shared store to put its own answers between.

  // Charges the entries that are not the store's. Returns false, having charged nothing, if one of
  // them lacks room, or if the store need not be asked: it refused lately, or others wait ahead.

  bool charge_local(Decision& decision, Instant now, const KeyTest& was_refused_lately);
  // For a decision with an entry that refuses.
  Verdict queue_or_refuse(Decision& decision);

 private:
  State blank_state(const Shape& shape);
  State current_state(Shard& shard, DecisionEntry& entry);
  State current_copy(Shard& shard, DecisionEntry& entry);
  // Without a decision, it only reads.
  void check_counter(DecisionEntry& entry, const Decision* decision, Instant now);

  std::vector<Shard*> locked_;
  // For a counter that is only read, or does not exist: only a charge creates one.
  std::vector<Cell> blank_ = std::vector<Cell>(max_width);
};

}  // namespace penstock::limit
