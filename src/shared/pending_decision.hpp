#pragma once

#include <vector>

#include "shared/adjuster.hpp"

namespace penstock::shared {

// One decision's questions to the store, and the answers as they come in. It outlasts a decision
// that is withdrawn meanwhile, to give back what that was charged.
class PendingDecision final : public limit::StoreContext, Batcher::Sender {
 public:
  PendingDecision(net::Loop& loop, Batcher& batcher, Adjuster& adjuster,
                  std::vector<PendingDecision*>& spares)
      : loop_(loop), batcher_(batcher), adjuster_(adjuster), spares_(spares) {}

  // What lasts from one round of questions to the next.
  struct Progress {
    // The entries that were made provisional only until the decision is decided.
    std::vector<std::size_t> tentative;
    bool asks_one_by_one = false;
    bool has_looked_twice = false;
    bool has_given_up_waiting = false;
  } progress;

  void begin(limit::Decision& decision);
  // Makes it spare, as soon as no answer is awaited.
  void end();

  // A round: clear(), add() for each entry, then send().
  void clear();
  void add(std::size_t entry, const Item& item) { questions_.push_back({entry, item}); }
  bool empty() const { return questions_.empty(); }
  // Whether one call decides all the decision's entries.
  bool is_atomic() const;
  // Always `pending`.
  limit::Verdict send();

  bool is_awaiting() const { return awaited_ > 0; }
  // Whether a round has just ended. Asking resets it.
  bool take_answered() { return std::exchange(is_answered_, false); }
  bool round_failed() const { return has_failed_; }
  // Undoes the round's charges.
  void give_back();
  // Lets the round's charges stand.
  void confirm() { questions_.clear(); }

 private:
  struct Question {
    std::size_t entry;
    Item item;
    bool was_charged = false;
    std::int64_t receipt = 0;
    std::int64_t epoch = 0;
  };

  void on_answers(const Place& place, std::span<Answer> answers) override;
  void on_failure(std::size_t tag, std::span<const Item> items, Call::Failure failure) override;
  void on_group_done();

  net::Loop& loop_;
  Batcher& batcher_;
  Adjuster& adjuster_;
  std::vector<PendingDecision*>& spares_;
  limit::Decision* decision_ = nullptr;
  // Once they are sent, in order of slot.
  std::vector<Question> questions_;
  std::vector<Item> group_;
  std::size_t awaited_ = 0;
  bool is_answered_ = false;
  bool has_failed_ = false;
};

}  // namespace penstock::shared
