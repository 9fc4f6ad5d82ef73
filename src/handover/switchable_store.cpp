#include "handover/switchable_store.hpp"

#include "base/countdown.hpp"
#include "handover/numbers.hpp"

namespace penstock::handover {
namespace {

using namespace std::chrono_literals;

// Requests wait meanwhile, so a store that is slow or never idle is not waited for longer.
constexpr Duration max_wait_for_refunds = 250ms;

// A client's next request, to this process, can overtake the old one's message that its last
// has ended. The shared store allows for that itself, and serves its waiters only one at a time.
void allow_for_late_release(limit::Decision& decision) {
  constexpr Duration max_delay = 50ms;
  if (decision.purpose != limit::Purpose::charge) return;
  for (limit::DecisionEntry& entry : decision.entries) {
    if (entry.check.is_concurrency() && entry.result.counted_by == limit::CountedBy::node) {
      entry.grace_period = max_delay;
    }
  }
}

}  // namespace

SwitchableStore::SwitchableStore(StoreSwitch& all, net::Loop& loop,
                                 std::unique_ptr<limit::Store> own)
    : all_(all), loop_(loop), number_(all.stores_.size()), own_(std::move(own)) {
  all.stores_.push_back(this);
}

limit::Verdict SwitchableStore::decide(limit::Decision& decision, Instant now) {
  if (all_.has_predecessor.load(std::memory_order_relaxed)) allow_for_late_release(decision);
  const limit::Verdict verdict = current().decide(decision, now);
  if (verdict != limit::Verdict::pending) {
    decision.pending_link.unlink();
  } else if (!decision.pending_link.is_linked()) {
    pending_.push_back(decision);
  }
  return verdict;
}

void SwitchableStore::withdraw(limit::Decision& decision) {
  decision.pending_link.unlink();
  current().withdraw(decision);
}

void SwitchableStore::settle(limit::DecisionEntry& entry, limit::Units cost, Instant now) {
  if (entry.charge.processes_ahead > 0) {
    return remote_ ? remote_->settle(entry, cost, now) : entry.mark_settled(cost);
  }
  const bool is_in_tables =
      entry.result.counted_by != limit::CountedBy::store || entry.check.is_concurrency();
  is_in_tables ? settle_in_both(*own_, entry, cost, now) : own_->settle(entry, cost, now);
}

void SwitchableStore::settle_in_both(limit::Store& here, limit::DecisionEntry& entry,
                                     limit::Units cost, Instant now) {
  if (remote_) remote_->settle_moved(entry, cost);
  if (!postponed_) return here.settle(entry, cost, now);
  postponed_->push_back({entry, cost, &here});
  entry.mark_settled(cost);
}

void SwitchableStore::apply_postponed() {
  if (!postponed_) return;
  for (auto& [entry, cost, store] : *postponed_) store->settle(entry, cost, loop_.now());
  postponed_.reset();
}

// The shared store may have charged a decision that was withdrawn at the switch. Until that is
// refunded, the request would count twice when the new process asks again.
void SwitchableStore::await_refunds(std::function<void()> then) {
  const SteadyTime deadline = loop_.now().steady + max_wait_for_refunds;
  const auto is_over = [this, deadline] {
    return own_->is_idle() || loop_.now().steady >= deadline;
  };
  refunds_.emplace(loop_, is_over, std::move(then), 1ms);
}

// After an upgrade nothing waits for this process, so it can wait for a store that is down.
bool SwitchableStore::is_idle() const {
  return own_->is_idle() && !postponed_ && !(remote_ && own_->has_unsynced_charges());
}

void SwitchableStore::switch_to(const std::optional<SuccessorLink>& link) {
  if (!link && !remote_) return;
  for (limit::Decision& decision : pending_) {
    current().withdraw(decision);
    for (limit::DecisionEntry& entry : decision.entries) {
      entry.result.charged = false;
      entry.charge.processes_ahead = 0;
    }
    decision.listener->on_answered();
  }
  remote_.reset();
  apply_postponed();
  if (!link) return;
  remote_.emplace(*link, number_);
  postponed_.emplace();
}

void StoreSwitch::hand_over(const SuccessorLink& link, const std::function<void()>& then) const {
  const auto done = countdown(stores_.size(), then);
  for (SwitchableStore* store : stores_) {
    store->loop_.post([store, link] { store->switch_to(link); });
    store->loop_.post(done);
  }
}

void StoreSwitch::on_exported(const std::function<void()>& then) const {
  const auto done = countdown(stores_.size(), then);
  for (SwitchableStore* store : stores_) {
    store->loop_.post([store, done] {
      store->apply_postponed();
      store->await_refunds(done);
    });
  }
}

void StoreSwitch::take_back() const {
  for (SwitchableStore* store : stores_) {
    store->loop_.post([store] { store->switch_to(std::nullopt); });
  }
}

void StoreSwitch::dispatch_answer(const Message& answer) const {
  SwitchableStore* const store = stores_.at(number_as<std::size_t>(answer.at("store")));
  store->loop_.post([store, answer] {
    if (store->remote_) store->remote_->on_answer(answer);
  });
}

}  // namespace penstock::handover
