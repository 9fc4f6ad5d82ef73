#include "redis/shared_store.hpp"

#include <algorithm>
#include <deque>

#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "redis/inquiry.hpp"
#include "redis/settler.hpp"

namespace penstock::redis {
namespace {

using namespace std::chrono_literals;
using limit::Claim;
using limit::Keeper;
using limit::Petition;
using limit::Purpose;
using limit::Units;
using limit::Verdict;
using OnFailure = policy::Store::OnFailure;

// How long a refusal is repeated without asking, and so how long a reset takes to be seen.
constexpr Duration refusal_lifetime = 500ms;
// The same, where a refund on another node might make room.
constexpr Duration brief_refusal_lifetime = 100ms;
// A client's next request can overtake the refund of its last, if they are on different workers.
constexpr Duration refund_delay = 10ms;
// How often the first in a line asks for room that another node may give back.
constexpr Duration refund_poll = 25ms;

bool may_wait(const Claim& claim) { return claim.max_wait > Duration(); }
bool bans(const Claim& claim) { return claim.ban > Duration(); }

// Whether room may come at any moment, because another request gives it back.
bool awaits_refund(const Claim& claim) {
  return (claim.is_concurrency() || claim.provisional) && !claim.banned &&
         claim.wait != limit::never;
}

bool any(const Petition& petition, bool (*test)(const Claim&)) {
  return std::ranges::any_of(petition.claims, test);
}

// A charge that may be given back must earn nobody a ban meanwhile, so it is made provisional.
// Returns whether there was any such.
bool make_tentative(Petition& petition, std::vector<std::size_t>& tentative) {
  const std::size_t before = tentative.size();
  for (std::size_t index = 0; index < petition.claims.size(); ++index) {
    Claim& claim = petition.claims[index];
    if (bans(claim) && claim.cost > 0 && !std::exchange(claim.provisional, true)) {
      tentative.push_back(index);
    }
  }
  return tentative.size() > before;
}

// Decides in Redis. This node's own tables hold what it last saw there, which serves to repeat a
// refusal, to keep waiters in order, and to go on when Redis fails.
//
// Where one call cannot decide a whole petition, each part is charged, and given back if another
// refuses. That can refuse too much for a moment, and never admits too much.
class SharedStore final : public limit::Store {
 public:
  SharedStore(net::Loop& loop, Status& status, User user)
      : loop_(loop), status_(status), client_(loop, status, user, [this] { on_beat(); }) {
    client_.connect();
  }

  Verdict decide(Petition& petition, Instant now) override;
  void withdraw(Petition& petition) override;
  void settle(Claim& claim, Units cost, Instant now) override { settler_.settle(claim, cost, now); }
  bool is_idle() const override { return outbox_.is_idle(); }
  bool has_untold_charges() const override { return adjuster_.keeps_any(); }

 private:
  struct Refusal {
    Digest key;
    SteadyTime until;
  };

  void on_beat();
  Inquiry& inquiry_of(Petition& petition);
  Refusal& refusal_of(const Claim& claim) { return refusals_[claim.key.high % refusals_.size()]; }

  Verdict ask(Petition& petition, Inquiry& inquiry, Instant now);
  bool prepare_questions(Petition& petition, Inquiry& inquiry, Instant now);
  bool knows_count(const Item& item, Purpose purpose);
  SteadyTime caught_up_at(const Petition& petition) const;
  bool charge_own_claims(Petition& petition, Instant now);
  Verdict conclude(Petition& petition, Inquiry& inquiry, Instant now);
  Verdict conclude_reading(Petition& petition, Instant now);
  Verdict after_refusal(Petition& petition, Inquiry& inquiry, Instant now);
  void note_refusals(const Petition& petition, bool has_looked_twice, Instant now);
  void note_admission(Petition& petition, Inquiry& inquiry, Instant now);
  void give_back_own_claims(Petition& petition, Instant now);

  net::Loop& loop_;
  Status& status_;
  limit::LocalStore local_;
  Client client_;
  Outbox outbox_{loop_, client_, status_.arrears,
                 [this](const Item& refund) { adjuster_.send(refund); }};
  Adjuster adjuster_{loop_, status_, client_, outbox_};
  Items items_{status_.settings.prefix, client_};
  Settler settler_{local_, client_, items_, adjuster_};
  std::deque<Inquiry> inquiries_;
  std::vector<Inquiry*> spare_inquiries_;
  // A newer refusal takes an older one's place, which only costs that key a call.
  std::array<Refusal, 4096> refusals_{};
};

void SharedStore::on_beat() {
  adjuster_.on_beat();
  status_.arrears.forget_settled(loop_.now().steady);
  items_.drop_unused(loop_.now().steady);
}

Inquiry& SharedStore::inquiry_of(Petition& petition) {
  if (petition.errand == nullptr) {
    if (spare_inquiries_.empty()) {
      inquiries_.emplace_back(loop_, outbox_, adjuster_, spare_inquiries_).begin(petition);
    } else {
      spare_inquiries_.back()->begin(petition);
      spare_inquiries_.pop_back();
    }
  }
  return static_cast<Inquiry&>(*petition.errand);
}

Verdict SharedStore::decide(Petition& petition, Instant now) {
  if (petition.errand == nullptr && !any(petition, is_shared)) return local_.decide(petition, now);
  Inquiry& inquiry = inquiry_of(petition);
  if (inquiry.is_awaiting()) return Verdict::pending;

  Verdict verdict = Verdict::pending;
  if (inquiry.take_answered()) {
    verdict = conclude(petition, inquiry, now);
  } else {
    // The store may have come back while the petition stood in line.
    for (Claim& claim : petition.claims) {
      if (claim.keeper == Keeper::stand_in) claim.keeper = Keeper::store;
    }
    verdict = ask(petition, inquiry, now);
  }
  if (verdict == Verdict::pending) return verdict;
  local_.withdraw(petition);
  if (verdict == Verdict::admitted && petition.purpose == Purpose::charge) {
    note_admission(petition, inquiry, now);
  }
  inquiry.end();
  return verdict;
}

void SharedStore::withdraw(Petition& petition) {
  local_.withdraw(petition);
  if (petition.errand == nullptr) return;
  give_back_own_claims(petition, loop_.now());
  inquiry_of(petition).end();
}

// Asking

Verdict SharedStore::ask(Petition& petition, Inquiry& inquiry, Instant now) {
  if (!prepare_questions(petition, inquiry, now)) return Verdict::unavailable;
  if (inquiry.empty()) return local_.decide(petition, now);
  if (petition.purpose != Purpose::charge) return inquiry.send();

  if (const SteadyTime whole = caught_up_at(petition); whole > now.steady) {
    petition.ask_again = std::min(whole, now.steady + Arrears::delivery);
    return Verdict::pending;
  }

  // The questions have to say which charges are provisional.
  if (!inquiry.is_atomic() && make_tentative(petition, inquiry.progress.tentative)) {
    return ask(petition, inquiry, now);
  }
  return charge_own_claims(petition, now) ? inquiry.send() : local_.hold_or_refuse(petition);
}

// Applies `on_failure` to the claims that cannot be asked about. Returns false if that denies.
bool SharedStore::prepare_questions(Petition& petition, Inquiry& inquiry, Instant now) {
  const bool is_last_try = inquiry.progress.has_given_up_waiting || !any(petition, may_wait);
  const OnFailure on_failure = status_.settings.on_failure;
  bool falls_back = false;
  bool denies = false;
  inquiry.clear();
  for (std::size_t index = 0; index < petition.claims.size(); ++index) {
    Claim& claim = petition.claims[index];
    if (is_in_store(claim)) {
      Item item = items_.make(claim, now);
      if (claim.is_concurrency())
        item.order.receipt = static_cast<double>(adjuster_.new_lease_name());
      if (!is_last_try) item.order.earns_ban = 0;
      if (outbox_.locate(item) && knows_count(item, petition.purpose)) {
        inquiry.add(index, item);
        continue;
      }
      claim.keeper = Keeper::stand_in;
    }
    if (!is_shared(claim)) continue;
    if (petition.purpose == Purpose::reset) return false;
    falls_back = petition.purpose == Purpose::charge;
    if (on_failure == OnFailure::deny) {
      denies = denies || (!claim.dry_run && claim.rule.quota != limit::unlimited);
    } else if (on_failure == OnFailure::allow && falls_back) {
      claim.keeper = Keeper::node;
      claim.rule.quota = claim.rule.capacity = limit::unlimited;
      claim.ban = {};
    }
  }
  if (falls_back) ++status_.fallbacks;
  return !denies;
}

// False while another worker has yet to tell the store what it admitted: for that key, the outage
// is not over.
bool SharedStore::knows_count(const Item& item, Purpose purpose) {
  adjuster_.catch_up_on(item);
  return purpose != Purpose::charge || status_.arrears.settled_at(item.key) != SteadyTime::max();
}

SteadyTime SharedStore::caught_up_at(const Petition& petition) const {
  SteadyTime latest = SteadyTime::min();
  for (const Claim& claim : petition.claims) {
    if (is_in_store(claim)) latest = std::max(latest, status_.arrears.settled_at(claim.key));
  }
  return latest;
}

// Returns false if this node knows enough to turn the petition down.
bool SharedStore::charge_own_claims(Petition& petition, Instant now) {
  bool has_a_say = false;
  for (Claim& claim : petition.claims) {
    const Refusal& refusal = refusal_of(claim);
    claim.was_refused_lately = refusal.key == claim.key && now.steady < refusal.until;
    has_a_say = has_a_say || claim.was_refused_lately || may_wait(claim) || !is_in_store(claim);
  }
  return !has_a_say || local_.charge_own(petition, now);
}

// Concluding

Verdict SharedStore::conclude(Petition& petition, Inquiry& inquiry, Instant now) {
  if (petition.purpose != Purpose::charge && !inquiry.round_failed()) {
    return conclude_reading(petition, now);
  }
  const bool is_refused = std::ranges::any_of(petition.claims, &Claim::refuses);
  if (!inquiry.round_failed() && !is_refused) return Verdict::admitted;
  inquiry.give_back();
  give_back_own_claims(petition, now);
  return inquiry.round_failed() ? ask(petition, inquiry, now)
                                : after_refusal(petition, inquiry, now);
}

Verdict SharedStore::conclude_reading(Petition& petition, Instant now) {
  for (Claim& claim : petition.claims) {
    if (petition.purpose == Purpose::reset) claim.counters->reset(claim.key, now);
    if (!is_in_store(claim)) local_.read(claim, now);
  }
  return Verdict::admitted;
}

Verdict SharedStore::after_refusal(Petition& petition, Inquiry& inquiry, Instant now) {
  Inquiry::Progress& progress = inquiry.progress;
  const bool hangs_on_refunds = std::ranges::all_of(
      petition.claims, [](const Claim& claim) { return !claim.refuses() || awaits_refund(claim); });
  if (!any(petition, may_wait)) {
    if (hangs_on_refunds && !std::exchange(progress.has_looked_twice, true)) {
      petition.ask_again = now.steady + refund_delay;
      return Verdict::pending;
    }
  } else if (!progress.has_given_up_waiting) {
    if (local_.hold_or_refuse(petition) == Verdict::pending) {
      const Duration poll = hangs_on_refunds ? refund_poll : refusal_lifetime;
      petition.ask_again = std::min(petition.ask_again, now.steady + poll);
      return Verdict::pending;
    }
    // Only a request that will not wait earns a ban.
    progress.has_given_up_waiting = true;
    if (any(petition, bans)) return ask(petition, inquiry, now);
  }
  note_refusals(petition, progress.has_looked_twice, now);
  return Verdict::refused;
}

void SharedStore::note_refusals(const Petition& petition, bool has_looked_twice, Instant now) {
  for (const Claim& claim : petition.claims) {
    // The store has to see each request that might earn a ban.
    if (!claim.refuses() || (!claim.banned && any(petition, bans))) continue;
    if (awaits_refund(claim) && (claim.is_concurrency() || !has_looked_twice)) continue;
    const Duration lifetime = awaits_refund(claim) ? brief_refusal_lifetime : refusal_lifetime;
    refusal_of(claim) = {claim.key, now.steady + std::min(claim.wait, lifetime)};
  }
}

void SharedStore::give_back_own_claims(Petition& petition, Instant now) {
  for (Claim& claim : petition.claims) {
    if (is_in_store(claim) || !std::exchange(claim.charged, false)) continue;
    Claim undone = claim;
    local_.settle(undone, 0, now);
    claim.standing = undone.standing;
  }
}

void SharedStore::note_admission(Petition& petition, Inquiry& inquiry, Instant now) {
  inquiry.confirm();
  for (Claim& claim : petition.claims) {
    if (claim.charged && is_shared(claim)) settler_.note_charge(claim, now);
  }
  for (const std::size_t index : inquiry.progress.tentative) {
    Claim& claim = petition.claims[index];
    if (claim.charged) settle(claim, claim.cost, now);
  }
}

}  // namespace

std::unique_ptr<limit::Store> open_shared_store(net::Loop& loop, Status& status, User user) {
  return std::make_unique<SharedStore>(loop, status, user);
}

}  // namespace penstock::redis
