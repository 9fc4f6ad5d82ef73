#include "shared/pending_decision.hpp"

#include <algorithm>

namespace penstock::shared {

namespace {

Action action_for(limit::Purpose purpose) {
  if (purpose == limit::Purpose::charge) return Action::decide;
  return purpose == limit::Purpose::read ? Action::read : Action::reset;
}

}  // namespace

void PendingDecision::begin(limit::Decision& decision) {
  decision_ = &decision;
  decision.store_context = this;
  progress.tentative.clear();
  progress = {std::move(progress.tentative)};
  is_answered_ = false;
}

void PendingDecision::end() {
  if (is_awaiting()) {
    std::exchange(decision_, nullptr)->store_context = nullptr;
    return;
  }
  give_back();
  if (decision_ != nullptr) std::exchange(decision_, nullptr)->store_context = nullptr;
  spares_.push_back(this);
}

void PendingDecision::clear() {
  questions_.clear();
  has_failed_ = false;
}

bool PendingDecision::is_atomic() const {
  return questions_.size() == decision_->entries.size() && !progress.asks_one_by_one &&
         std::ranges::all_of(questions_, [this](const Question& question) {
           return question.item.slot == questions_[0].item.slot;
         });
}

limit::Verdict PendingDecision::send() {
  const Action action = action_for(decision_->purpose);
  const bool stands_alone = action != Action::decide || progress.asks_one_by_one;
  std::ranges::sort(questions_, {}, [](const Question& question) {
    return std::pair(question.item.slot, question.entry);
  });
  for (std::size_t first = 0; first < questions_.size(); first += group_.size()) {
    group_.clear();
    for (const Question& question : std::span(questions_).subspan(first)) {
      if (!group_.empty() && (stands_alone || question.item.slot != group_[0].slot)) break;
      group_.push_back(question.item);
    }
    batcher_.add(action, group_, *this, first);
    ++awaited_;
  }
  group_.clear();
  decision_->ask_again = SteadyTime::max();
  return limit::Verdict::pending;
}

void PendingDecision::on_answers(const Place& place, std::span<Answer> answers) {
  for (std::size_t index = 0; index < answers.size(); ++index) {
    Answer& answer = answers[index];
    Question& question = questions_[place.tag + index];
    const std::size_t charged = std::min(place.admitted, answer.room);
    question.was_charged = place.rank < charged;
    if (question.was_charged) {
      question.receipt = answer.receipt(question.item.order, charged - 1 - place.rank);
      question.epoch = answer.epoch;
    }
    if (decision_ == nullptr) continue;
    limit::DecisionEntry& entry = decision_->entries[question.entry];
    if (decision_->purpose == limit::Purpose::charge) {
      answer.fill_in(entry, place.rank, place.admitted, loop_.now().steady);
    } else {
      answer.fill_in_reading(entry, loop_.now().steady);
    }
    entry.charge.receipt = question.receipt;
  }
  on_group_done();
}

void PendingDecision::on_failure(std::size_t tag, std::span<const Item> items,
                                 Call::Failure failure) {
  has_failed_ = true;
  if (failure == Call::Failure::keys_apart && items.size() > 1) {
    progress.asks_one_by_one = true;
    return on_group_done();
  }
  for (Question& question : std::span(questions_).subspan(tag, items.size())) {
    const bool is_unanswered = failure == Call::Failure::unanswered;
    const Order& order = question.item.order;
    // A lease has a name, so it can be ended whether or not it began.
    question.was_charged = is_unanswered && order.is_lease();
    question.receipt = static_cast<std::int64_t>(order.receipt);
    if (decision_ == nullptr) continue;
    decision_->entries[question.entry].result.counted_by = limit::CountedBy::fallback;
  }
  on_group_done();
}

void PendingDecision::on_group_done() {
  if (--awaited_ > 0) return;
  if (decision_ == nullptr) return end();
  is_answered_ = true;
  decision_->listener->on_answered();
}

void PendingDecision::give_back() {
  for (Question& question : questions_) {
    if (!question.was_charged) continue;
    question.item.order = question.item.order.settled_on(0, question.receipt, question.epoch);
    adjuster_.send(question.item);
    if (decision_ == nullptr) continue;
    limit::DecisionEntry& entry = decision_->entries[question.entry];
    if (std::exchange(entry.result.charged, false)) entry.add_to_usage(-entry.charge.cost);
  }
  questions_.clear();
}

}  // namespace penstock::shared
