#include "shared/shared_store.hpp"

#include <algorithm>
#include <deque>
#include <ranges>

#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "shared/charge_settler.hpp"
#include "shared/pending_decision.hpp"

namespace penstock::shared {
namespace {

using namespace std::chrono_literals;
using limit::CountedBy;
using limit::Decision;
using limit::DecisionEntry;
using limit::Purpose;
using limit::Units;
using limit::Verdict;
using OnFailure = StoreSettings::OnFailure;

// How long a refusal is repeated without asking, and so how long a reset takes to be seen.
constexpr Duration refusal_lifetime = 500ms;
// The same, where a refund on another node might make room.
constexpr Duration brief_refusal_lifetime = 100ms;
// A client's next request can overtake the refund of its last, if they are on different workers.
constexpr Duration refund_delay = 10ms;
// How often the head of a queue asks for room that another node may give back.
constexpr Duration refund_poll = 25ms;

bool may_wait(const DecisionEntry& entry) { return entry.max_wait() > Duration(); }
bool bans(const DecisionEntry& entry) { return entry.ban() > Duration(); }

// Whether room may come at any moment, because another request gives it back.
bool awaits_refund(const DecisionEntry& entry) {
  return (entry.check.is_concurrency() || entry.charge.provisional) && !entry.result.banned &&
         entry.result.wait != limit::never;
}

bool any(const Decision& decision, bool (*test)(const DecisionEntry&)) {
  return std::ranges::any_of(decision.entries, test);
}

// A charge that may be given back must earn nobody a ban meanwhile, so it is made provisional.
// Returns whether any entry was changed.
bool make_tentative(Decision& decision, std::vector<std::size_t>& tentative) {
  const std::size_t before = tentative.size();
  for (auto [index, entry] : std::views::enumerate(decision.entries)) {
    if (bans(entry) && entry.charge.cost > 0 && !std::exchange(entry.charge.provisional, true)) {
      tentative.push_back(index);
    }
  }
  return tentative.size() > before;
}

// Decides in Redis. This node's own tables hold what it last saw there, which serves to repeat a
// refusal, to keep waiters in order, and to go on when Redis fails.
//
// Where one call cannot decide a whole decision, each part is charged, and given back if another
// refuses. That can refuse too much for a moment, and never admits too much.
class SharedStore final : public limit::Store {
 public:
  SharedStore(net::Loop& loop, StoreStatus& status, StoreUser user)
      : loop_(loop), status_(status), backend_(loop, status, user, [this] { on_tick(); }) {
    backend_.connect();
  }

  Verdict decide(Decision& decision, Instant now) override;
  void withdraw(Decision& decision) override;
  void settle(DecisionEntry& entry, Units cost, Instant now) override {
    settler_.settle(entry, cost, now);
  }
  bool is_idle() const override { return batcher_.is_idle(); }
  bool has_unsynced_charges() const override { return writer_.has_backlog(); }

 private:
  struct CachedRefusal {
    Digest key;
    SteadyTime until;
  };

  void on_tick();
  PendingDecision& pending_of(Decision& decision);
  CachedRefusal& refusal_of(const Digest& key) { return refusals_[key.high % refusals_.size()]; }

  Verdict ask(Decision& decision, PendingDecision& pending, Instant now);
  bool prepare_ops(Decision& decision, PendingDecision& pending, Instant now);
  bool is_count_complete(const BatchItem& item, Purpose purpose);
  SteadyTime caught_up_at(const Decision& decision) const;
  bool charge_local_entries(Decision& decision, Instant now);
  Verdict finish_round(Decision& decision, PendingDecision& pending, Instant now);
  Verdict finish_read(Decision& decision, Instant now);
  Verdict after_refusal(Decision& decision, PendingDecision& pending, Instant now);
  void cache_refusals(const Decision& decision, bool has_retried, Instant now);
  void on_admitted(Decision& decision, PendingDecision& pending, Instant now);
  void refund_local_entries(Decision& decision, Instant now);

  net::Loop& loop_;
  StoreStatus& status_;
  limit::LocalStore local_;
  StoreBackend backend_;
  Batcher batcher_{loop_, backend_, status_.unsynced_keys,
                   [this](const BatchItem& refund) { writer_.send(refund); }};
  BackgroundWriter writer_{loop_, status_, backend_, batcher_};
  BatchItemFactory items_{status_.settings.prefix, backend_};
  ChargeSettler settler_{local_, backend_, items_, writer_};
  std::deque<PendingDecision> pending_;
  std::vector<PendingDecision*> spares_;
  // A newer refusal may overwrite an older one, which only costs that key a call.
  std::array<CachedRefusal, 4096> refusals_{};
};

void SharedStore::on_tick() {
  writer_.on_tick();
  status_.unsynced_keys.forget_synced(loop_.now().steady);
  items_.drop_unused(loop_.now().steady);
}

PendingDecision& SharedStore::pending_of(Decision& decision) {
  if (decision.store_context == nullptr) {
    if (spares_.empty())
      spares_.push_back(&pending_.emplace_back(loop_, batcher_, writer_, spares_));
    spares_.back()->begin(decision);
    spares_.pop_back();
  }
  return static_cast<PendingDecision&>(*decision.store_context);
}

Verdict SharedStore::decide(Decision& decision, Instant now) {
  if (decision.store_context == nullptr && !any(decision, is_shared))
    return local_.decide(decision, now);
  PendingDecision& pending = pending_of(decision);
  if (pending.is_in_flight()) return Verdict::pending;

  Verdict verdict = Verdict::pending;
  if (pending.take_answered()) {
    verdict = finish_round(decision, pending, now);
  } else {
    // The store may have come back while the decision was queued.
    for (DecisionEntry& entry : decision.entries) {
      if (entry.result.counted_by == CountedBy::fallback)
        entry.result.counted_by = CountedBy::store;
    }
    verdict = ask(decision, pending, now);
  }
  if (verdict == Verdict::pending) return verdict;
  local_.withdraw(decision);
  if (verdict == Verdict::admitted && decision.purpose == Purpose::charge) {
    on_admitted(decision, pending, now);
  }
  pending.end();
  return verdict;
}

void SharedStore::withdraw(Decision& decision) {
  local_.withdraw(decision);
  if (decision.store_context == nullptr) return;
  refund_local_entries(decision, loop_.now());
  pending_of(decision).end();
}

// Sending ops

Verdict SharedStore::ask(Decision& decision, PendingDecision& pending, Instant now) {
  if (!prepare_ops(decision, pending, now)) return Verdict::unavailable;
  if (pending.empty()) return local_.decide(decision, now);
  if (decision.purpose != Purpose::charge) return pending.send();

  if (const SteadyTime synced = caught_up_at(decision); synced > now.steady) {
    decision.ask_again = std::min(synced, now.steady + UnsyncedKeys::delivery_time);
    return Verdict::pending;
  }

  // The ops have to say which charges are provisional.
  if (!pending.is_atomic() && make_tentative(decision, pending.retry.tentative)) {
    return ask(decision, pending, now);
  }
  return charge_local_entries(decision, now) ? pending.send() : local_.queue_or_refuse(decision);
}

// Applies `on_failure` to the entries that cannot be asked about. Returns false if that denies.
bool SharedStore::prepare_ops(Decision& decision, PendingDecision& pending, Instant now) {
  const bool is_last_try = pending.retry.has_given_up_waiting || !any(decision, may_wait);
  const OnFailure on_failure = status_.settings.on_failure;
  bool falls_back = false;
  bool denies = false;
  pending.clear();
  for (auto [index, entry] : std::views::enumerate(decision.entries)) {
    if (is_in_store(entry)) {
      BatchItem item = items_.make(entry, now);
      if (entry.check.is_concurrency())
        item.op.receipt = static_cast<double>(writer_.new_lease_id());
      if (!is_last_try) item.op.earns_ban = 0;
      if (batcher_.locate(item) && is_count_complete(item, decision.purpose)) {
        pending.add(index, item);
        continue;
      }
      entry.result.counted_by = CountedBy::fallback;
    }
    if (!is_shared(entry)) continue;
    if (decision.purpose == Purpose::reset) return false;
    falls_back = decision.purpose == Purpose::charge;
    if (on_failure == OnFailure::deny) {
      denies = denies || (!entry.check.dry_run && entry.rule().quota != limit::unlimited);
    } else if (on_failure == OnFailure::allow && falls_back) {
      entry.result.counted_by = CountedBy::node;
      entry.result.is_waived = true;
    }
  }
  if (falls_back) ++status_.fallbacks;
  return !denies;
}

// False while another worker has yet to tell the store what it admitted: for that key, the outage
// is not over.
bool SharedStore::is_count_complete(const BatchItem& item, Purpose purpose) {
  writer_.flush_backlog_of(item);
  return purpose != Purpose::charge ||
         status_.unsynced_keys.synced_at(item.key) != SteadyTime::max();
}

SteadyTime SharedStore::caught_up_at(const Decision& decision) const {
  SteadyTime latest = SteadyTime::min();
  for (const DecisionEntry& entry : decision.entries) {
    if (is_in_store(entry))
      latest = std::max(latest, status_.unsynced_keys.synced_at(entry.result.key));
  }
  return latest;
}

// Returns false if this node can refuse or queue the request without asking the store.
bool SharedStore::charge_local_entries(Decision& decision, Instant now) {
  const auto was_refused_recently = [this, &now](const Digest& key) {
    const CachedRefusal& refusal = refusal_of(key);
    return refusal.key == key && now.steady < refusal.until;
  };
  const auto needs_local_check = [&](const DecisionEntry& entry) {
    return was_refused_recently(entry.result.key) || may_wait(entry) || !is_in_store(entry);
  };
  return std::ranges::none_of(decision.entries, needs_local_check) ||
         local_.charge_local(decision, now, was_refused_recently);
}

// Handling replies

Verdict SharedStore::finish_round(Decision& decision, PendingDecision& pending, Instant now) {
  if (decision.purpose != Purpose::charge && !pending.round_failed()) {
    return finish_read(decision, now);
  }
  const bool is_refused = std::ranges::any_of(decision.entries, &DecisionEntry::refuses);
  if (!pending.round_failed() && !is_refused) return Verdict::admitted;
  pending.refund();
  refund_local_entries(decision, now);
  return pending.round_failed() ? ask(decision, pending, now)
                                : after_refusal(decision, pending, now);
}

Verdict SharedStore::finish_read(Decision& decision, Instant now) {
  for (DecisionEntry& entry : decision.entries) {
    if (decision.purpose == Purpose::reset) entry.check.counters->reset(entry.result.key, now);
    if (!is_in_store(entry)) local_.read(entry, now);
  }
  return Verdict::admitted;
}

Verdict SharedStore::after_refusal(Decision& decision, PendingDecision& pending, Instant now) {
  PendingDecision::RetryState& retry = pending.retry;
  const bool only_needs_refunds = !any(decision, [](const DecisionEntry& entry) {
    return entry.refuses() && !awaits_refund(entry);
  });
  if (!any(decision, may_wait)) {
    if (only_needs_refunds && !std::exchange(retry.has_retried, true)) {
      decision.ask_again = now.steady + refund_delay;
      return Verdict::pending;
    }
  } else if (!retry.has_given_up_waiting) {
    if (local_.queue_or_refuse(decision) == Verdict::pending) {
      const Duration poll = only_needs_refunds ? refund_poll : refusal_lifetime;
      decision.ask_again = std::min(decision.ask_again, now.steady + poll);
      return Verdict::pending;
    }
    // Only a request that will not wait earns a ban.
    retry.has_given_up_waiting = true;
    if (any(decision, bans)) return ask(decision, pending, now);
  }
  cache_refusals(decision, retry.has_retried, now);
  return Verdict::refused;
}

void SharedStore::cache_refusals(const Decision& decision, bool has_retried, Instant now) {
  for (const DecisionEntry& entry : decision.entries) {
    // The store has to see each request that might earn a ban.
    if (!entry.refuses() || (!entry.result.banned && any(decision, bans))) continue;
    if (awaits_refund(entry) && (entry.check.is_concurrency() || !has_retried)) continue;
    const Duration lifetime = awaits_refund(entry) ? brief_refusal_lifetime : refusal_lifetime;
    refusal_of(entry.result.key) = {entry.result.key,
                                    now.steady + std::min(entry.result.wait, lifetime)};
  }
}

void SharedStore::refund_local_entries(Decision& decision, Instant now) {
  for (DecisionEntry& entry : decision.entries) {
    if (is_in_store(entry) || !std::exchange(entry.result.charged, false)) continue;
    DecisionEntry undone = entry;
    local_.settle(undone, 0, now);
    entry.result.usage = undone.result.usage;
  }
}

void SharedStore::on_admitted(Decision& decision, PendingDecision& pending, Instant now) {
  pending.confirm();
  for (DecisionEntry& entry : decision.entries) {
    if (entry.result.charged && is_shared(entry)) settler_.on_charged(entry, now);
  }
  for (const std::size_t index : pending.retry.tentative) {
    DecisionEntry& entry = decision.entries[index];
    if (entry.result.charged) settle(entry, entry.charge.cost, now);
  }
}

}  // namespace

std::unique_ptr<limit::Store> open_shared_store(net::Loop& loop, StoreStatus& status,
                                                StoreUser user) {
  return std::make_unique<SharedStore>(loop, status, user);
}

}  // namespace penstock::shared
