#include "shared/pending_decision.hpp"

#include <algorithm>
#include <cassert>
#include <ranges>

namespace penstock::shared {
namespace {

ScriptAction action_for(limit::Purpose purpose) {
  if (purpose == limit::Purpose::charge) return ScriptAction::decide;
  return purpose == limit::Purpose::read ? ScriptAction::read : ScriptAction::reset;
}

}  // namespace

void PendingDecision::begin(limit::Decision& decision) {
  assert(decision_ == nullptr && !is_in_flight());
  decision_ = &decision;
  decision.store_context = this;
  retry.tentative.clear();
  retry = {std::move(retry.tentative)};
  is_answered_ = false;
}

void PendingDecision::end() {
  if (!is_in_flight()) {
    refund();
    spares_.push_back(this);
  }
  if (decision_ != nullptr) std::exchange(decision_, nullptr)->store_context = nullptr;
}

bool PendingDecision::is_atomic() const {
  return ops_.size() == decision_->entries.size() && !retry.sends_singly &&
         std::ranges::all_of(
             ops_, [this](const EntryOp& sent) { return sent.item.slot == ops_[0].item.slot; });
}

limit::Verdict PendingDecision::send() {
  assert(!ops_.empty() && !is_in_flight());
  const ScriptAction action = action_for(decision_->purpose);
  const bool sends_singly = action != ScriptAction::decide || retry.sends_singly;
  std::ranges::sort(ops_, {},
                    [](const EntryOp& sent) { return std::pair(sent.item.slot, sent.entry); });
  for (std::size_t first = 0; first < ops_.size(); first += group_.size()) {
    group_.clear();
    for (const EntryOp& sent : std::span(ops_).subspan(first)) {
      if (!group_.empty() && (sends_singly || sent.item.slot != group_[0].slot)) break;
      group_.push_back(sent.item);
    }
    batcher_.add(action, group_, *this, first);
    ++groups_in_flight_;
  }
  group_.clear();
  decision_->ask_again = SteadyTime::max();
  return limit::Verdict::pending;
}

void PendingDecision::on_replies(const GroupPosition& position, std::span<CounterReply> replies) {
  for (auto [sent, reply] : std::views::zip(std::span(ops_).subspan(position.tag), replies)) {
    const std::size_t charged = std::min(position.admitted, reply.room);
    sent.was_charged = position.rank < charged;
    if (sent.was_charged) {
      sent.receipt = reply.receipt(sent.item.op, charged - 1 - position.rank);
      sent.epoch = reply.epoch;
    }
    if (decision_ == nullptr) continue;
    limit::DecisionEntry& entry = decision_->entries[sent.entry];
    if (decision_->purpose == limit::Purpose::charge) {
      reply.apply_to(entry, position.rank, position.admitted, loop_.now().steady);
    } else {
      reply.apply_read_to(entry, loop_.now().steady);
    }
    entry.charge.receipt = sent.receipt;
  }
  on_group_done();
}

void PendingDecision::on_failure(std::size_t tag, std::span<const BatchItem> items,
                                 redis::CallError error) {
  has_failed_ = true;
  if (error == redis::CallError::slot_migrating && items.size() > 1) {
    retry.sends_singly = true;
    return on_group_done();
  }
  for (EntryOp& sent : std::span(ops_).subspan(tag, items.size())) {
    const bool is_unanswered = error == redis::CallError::unanswered;
    const CounterOp& op = sent.item.op;
    // A lease has an ID, so it can be released whether or not it was granted.
    sent.was_charged = is_unanswered && op.is_lease();
    sent.receipt = static_cast<std::int64_t>(op.receipt);
    if (decision_ == nullptr) continue;
    decision_->entries[sent.entry].result.counted_by = limit::CountedBy::fallback;
  }
  on_group_done();
}

void PendingDecision::on_group_done() {
  if (--groups_in_flight_ > 0) return;
  if (decision_ == nullptr) return end();
  is_answered_ = true;
  decision_->listener->on_answered();
}

void PendingDecision::refund() {
  for (EntryOp& sent : ops_) {
    if (!sent.was_charged) continue;
    sent.item.op = sent.item.op.adjusted_to(0, sent.receipt, sent.epoch);
    writer_.send(sent.item);
    if (decision_ == nullptr) continue;
    limit::DecisionEntry& entry = decision_->entries[sent.entry];
    if (std::exchange(entry.result.charged, false)) entry.add_to_usage(-entry.charge.cost);
  }
  ops_.clear();
}

}  // namespace penstock::shared
