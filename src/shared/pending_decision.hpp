#pragma once

#include <vector>

#include "shared/background_writer.hpp"

namespace penstock::shared {

// One decision's ops in the store, and their replies. It outlives a decision that is withdrawn
// while they are in flight, in order to refund what they charged.
class PendingDecision final : public limit::StoreContext, Batcher::ResultHandler {
 public:
  PendingDecision(net::Loop& loop, Batcher& batcher, BackgroundWriter& writer,
                  std::vector<PendingDecision*>& spares)
      : loop_(loop), batcher_(batcher), writer_(writer), spares_(spares) {}

  // What lasts from one round of ops to the next.
  struct RetryState {
    // The entries that were made provisional only until the verdict.
    std::vector<std::size_t> tentative;
    bool sends_singly = false;
    bool has_retried = false;
    bool has_given_up_waiting = false;
  } retry;

  void begin(limit::Decision& decision);
  // Returns it to the spares, as soon as nothing is in flight.
  void end();

  // A round: clear(), add() for each entry, then send().
  void clear() {
    ops_.clear();
    has_failed_ = false;
  }
  void add(std::size_t entry, const BatchItem& item) { ops_.push_back({entry, item}); }
  bool empty() const { return ops_.empty(); }
  // Whether one call decides all the decision's entries.
  bool is_atomic() const;
  // Always `pending`.
  limit::Verdict send();

  bool is_in_flight() const { return groups_in_flight_ > 0; }
  // Whether a round has just ended. The call clears the flag.
  bool take_answered() { return std::exchange(is_answered_, false); }
  bool round_failed() const { return has_failed_; }
  // Undoes the round's charges.
  void refund();
  // Keeps the round's charges.
  void confirm() { ops_.clear(); }

 private:
  struct EntryOp {
    std::size_t entry;
    BatchItem item;
    bool was_charged = false;
    std::int64_t receipt = 0;
    std::int64_t epoch = 0;
  };

  void on_replies(const GroupPosition& position, std::span<CounterReply> replies) override;
  void on_failure(std::size_t tag, std::span<const BatchItem> items,
                  redis::CallError error) override;
  void on_group_done();

  net::Loop& loop_;
  Batcher& batcher_;
  BackgroundWriter& writer_;
  std::vector<PendingDecision*>& spares_;
  limit::Decision* decision_ = nullptr;
  // Once they are sent, in order of slot.
  std::vector<EntryOp> ops_;
  std::vector<BatchItem> group_;
  std::size_t groups_in_flight_ = 0;
  bool is_answered_ = false;
  bool has_failed_ = false;
};

}  // namespace penstock::shared
