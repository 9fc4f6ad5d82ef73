#include "limit/local_store.hpp"

#include <algorithm>

#include "limit/counters.hpp"
#include "limit/shard.hpp"

namespace penstock::limit {
namespace {

constexpr Rule in_flight{.shape = {.algorithm = Algorithm::concurrency}};

// Holds the shards of all the claims. Every worker takes them in the same order.
class Locks {
 public:
  Locks(std::vector<Shard*>& shards, const std::vector<Claim>& claims) : shards_(shards) {
    shards_.clear();
    for (const Claim& claim : claims) shards_.push_back(&claim.counters->shard_of(claim.key));
    if (shards_.size() > 1) {
      std::ranges::sort(shards_);
      shards_.erase(std::ranges::unique(shards_).begin(), shards_.end());
    }
    for (Shard* shard : shards_) shard->mutex.lock();
  }
  Locks(const Locks&) = delete;
  Locks& operator=(const Locks&) = delete;
  ~Locks() {
    for (Shard* shard : shards_) shard->mutex.unlock();
  }

 private:
  std::vector<Shard*>& shards_;
};

Shard& shard_of(const Claim& claim) { return claim.counters->shard_of(claim.key); }
Tick tick_of(const Claim& claim) { return tick_of(claim.rule.shape, claim.as_of); }
Tick steady_tick_of(const Claim& claim) { return claim.as_of.steady.time_since_epoch().count(); }

Line* line_of(Shard& shard, const Claim& claim) {
  if (shard.lines.empty()) return nullptr;
  const auto found = shard.lines.find(claim.key);
  return found == shard.lines.end() ? nullptr : &found->second;
}

Duration ban_left(Shard& shard, const Claim& claim, bool only_reads) {
  const State ban = shard.bans.find(claim.key);
  if (ban.empty()) return {};
  // No ban has longer to run than a new one would, whatever the config or the clock said before.
  const Tick end = std::min(ban[0].time, steady_tick_of(claim) + claim.ban.count());
  if (!only_reads) ban[0].time = end;
  return Duration(std::max<Tick>(end - steady_tick_of(claim), 0));
}

bool was_reset_since_charge(Shard& shard, const Claim& claim) {
  if (claim.epoch >= shard.epoch) return false;
  const State reset = shard.resets.find(claim.key);
  return !reset.empty() && claim.epoch < reset[0].units;
}

// Requests that are still in flight may yet be given back, so they earn nobody a ban.
void ban_if_earned(Claim& claim) {
  if (claim.ban == Duration() || !claim.lacked_room || claim.banned || claim.wait == never) return;
  Shard& shard = shard_of(claim);
  const State unsettled = shard.unsettled.find(claim.key);
  const Units settled = claim.standing.used - (unsettled.empty() ? 0 : unsettled[0].units);
  if (settled + claim.room_needed() <= claim.rule.capacity) return;
  claim.counters->ban(shard, claim.key, claim.as_of.steady, claim.ban);
  claim.apply_ban(claim.ban);
}

void note_unsettled(Shard& shard, const Claim& claim, bool is_settled) {
  if (claim.ban == Duration() || !claim.provisional || claim.cost == 0) return;
  const Tick now = steady_tick_of(claim);
  State state = shard.unsettled.find(claim.key);
  if (state.empty()) state = shard.unsettled.insert(claim.key, now);
  if (is_settled) {
    refund(in_flight, state, claim.cost, 0, now);
  } else {
    charge(in_flight, state, claim.cost, now);
  }
  shard.unsettled.note_expiry(state);
  claim.counters->note_for_export(shard, claim.key);
}

void charge_units(Shard& shard, Claim& claim, Units units) {
  const Tick now = tick_of(claim);
  State state = shard.counts.find(claim.key);
  if (state.empty()) {
    state = claim.counters->insert_count(shard, claim.key, now);
    advance(claim.rule, state, now);
  }
  claim.receipt = charge(claim.rule, state, units, now);
  claim.standing = standing_of(claim.rule, state, now);
  claim.counters->note_count_changed(shard, claim.key, state);
}

void charge_if_room(Claim& claim) {
  if (claim.lacked_room) return;
  Shard& shard = shard_of(claim);
  if (claim.cost > 0) charge_units(shard, claim, claim.cost);
  note_unsettled(shard, claim, false);
  claim.epoch = shard.epoch;
  claim.charged = true;
}

void leave_line(Petition& petition) {
  if (!petition.line) return;
  const Claim& claim = petition.claims[*std::exchange(petition.line, std::nullopt)];
  Shard& shard = shard_of(claim);
  Line& line = *line_of(shard, claim);
  line.leave(petition);
  if (line.empty()) {
    shard.lines.erase(claim.key);
  } else {
    line.wake_first();
  }
}

// When a claim that lacks room should be looked at again, unless that is too late to wait for.
std::optional<SteadyTime> next_look(const Claim& claim, SteadyTime arrival) {
  if (claim.max_wait == Duration() || claim.banned || claim.wait == never) return {};
  const SteadyTime deadline = arrival + claim.max_wait;
  const SteadyTime now = claim.as_of.steady;
  if (claim.is_concurrency()) return now < deadline ? std::optional(deadline) : std::nullopt;
  // A wait measured between two clocks is a little off each time.
  const Duration leeway = std::chrono::milliseconds(now > arrival ? 1 : 0);
  return now + claim.wait <= deadline + leeway ? std::optional(now + claim.wait) : std::nullopt;
}

// Puts the petition in the line of the claim that has longest to wait, if all of them may.
bool wait_in_line(Petition& petition) {
  std::size_t slowest = 0;
  SteadyTime latest = SteadyTime::min();
  for (std::size_t index = 0; index < petition.claims.size(); ++index) {
    if (!petition.claims[index].refuses()) continue;
    const auto when = next_look(petition.claims[index], petition.arrival);
    if (!when) return false;
    if (*when > latest) std::tie(latest, slowest) = std::pair(*when, index);
  }
  petition.ask_again = latest;
  if (petition.line == slowest) return true;

  static std::atomic<std::uint64_t> last_turn = 0;
  if (!petition.line) petition.turn = ++last_turn;

  leave_line(petition);
  const Claim& claim = petition.claims[slowest];
  Line& line = shard_of(claim).lines[claim.key];
  if (line.full()) return false;
  line.join(petition, claim.room_needed());
  petition.line = slowest;
  return true;
}

}  // namespace

LocalStore::LocalStore() : blank_(max_width) {}

State LocalStore::blank_state(const Shape& shape) {
  const State state(blank_.data(), width_of(shape));
  std::ranges::fill(state, Cell{});
  return state;
}

State LocalStore::current_state(Shard& shard, Claim& claim) {
  State state = shard.counts.find(claim.key);
  if (state.empty()) state = blank_state(claim.rule.shape);
  advance(claim.rule, state, tick_of(claim));
  return state;
}

// Advancing under a rule that is not the key's own could refill a bucket or end a window early.
State LocalStore::current_copy(Shard& shard, Claim& claim) {
  const State copy = blank_state(claim.rule.shape);
  std::ranges::copy(shard.counts.find(claim.key), copy.begin());
  advance(claim.rule, copy, tick_of(claim));
  return copy;
}

void LocalStore::look(Claim& claim, const Petition* petition, Instant now) {
  Shard& shard = shard_of(claim);
  claim.as_of = shard.catch_up(now);
  const Tick tick = tick_of(claim);
  const bool only_reads = petition == nullptr;
  const Duration banned_for =
      claim.ban == Duration() ? Duration() : ban_left(shard, claim, only_reads);

  // A waiter's key has to stay what its line is filed under.
  const bool may_overflow =
      !claim.privileged && claim.keeper != Keeper::store && (only_reads || !petition->line);
  if (may_overflow && claim.counters->full() && shard.counts.find(claim.key).empty()) {
    claim.counters->sweep_counts(shard, tick);
    if (claim.counters->full()) {
      claim.key = overflow_key(claim.key);
      claim.ban = {};
      if (!only_reads) claim.counters->tally().add(Event::overflow);
    }
  }

  const State state = only_reads ? current_copy(shard, claim) : current_state(shard, claim);
  const Line* const line = only_reads ? nullptr : line_of(shard, claim);
  const Units needed = claim.room_needed();
  const Units ahead = line != nullptr && needed > 0 ? line->units_ahead_of(*petition) : 0;
  const bool can_fit = claim.can_ever_fit();
  claim.wait = can_fit ? wait_for(claim.rule, state, ahead + needed, tick) : never;
  claim.lacked_room = claim.wait != Duration();
  if (can_fit && claim.is_concurrency()) claim.wait = {};
  claim.standing = standing_of(claim.rule, state, tick);
  claim.banned = false;
  if (banned_for > Duration()) claim.apply_ban(banned_for);
}

Verdict LocalStore::decide(Petition& petition, Instant now) {
  if (petition.purpose != Purpose::charge) {
    for (Claim& claim : petition.claims) {
      if (petition.purpose == Purpose::reset) claim.counters->reset(claim.key, now);
      read(claim, now);
    }
    return Verdict::admitted;
  }
  const Locks locks(locked_, petition.claims);
  bool refused = false;
  for (Claim& claim : petition.claims) {
    look(claim, &petition, now);
    refused = refused || claim.refuses();
  }
  if (refused && wait_in_line(petition)) return Verdict::pending;
  leave_line(petition);

  for (Claim& claim : petition.claims) {
    ban_if_earned(claim);
    if (!refused) charge_if_room(claim);
  }
  return refused ? Verdict::refused : Verdict::admitted;
}

bool LocalStore::charge_own(Petition& petition, Instant now) {
  const Locks locks(locked_, petition.claims);
  bool refused = false;
  for (Claim& claim : petition.claims) {
    look(claim, &petition, now);
    const Line* const line = line_of(shard_of(claim), claim);
    const bool is_behind = line != nullptr && line->units_ahead_of(petition) > 0;
    const bool is_own = claim.keeper != Keeper::store;
    // Only the store knows how many slots are free, so its waiters ask one at a time.
    if (!is_own && is_behind && claim.is_concurrency()) claim.lacked_room = true;
    refused = refused || (claim.refuses() && (is_own || is_behind || claim.was_refused_lately));
  }
  if (refused) return false;
  for (Claim& claim : petition.claims) {
    if (claim.keeper == Keeper::store) continue;
    ban_if_earned(claim);
    charge_if_room(claim);
  }
  return true;
}

Verdict LocalStore::hold_or_refuse(Petition& petition) {
  const Locks locks(locked_, petition.claims);
  if (wait_in_line(petition)) return Verdict::pending;
  leave_line(petition);
  for (Claim& claim : petition.claims) {
    if (claim.keeper != Keeper::store) ban_if_earned(claim);
  }
  return Verdict::refused;
}

void LocalStore::withdraw(Petition& petition) {
  if (!petition.line) return;
  const std::lock_guard lock(shard_of(petition.claims[*petition.line]).mutex);
  leave_line(petition);
}

void LocalStore::settle(Claim& claim, Units cost, Instant now) {
  Shard& shard = shard_of(claim);
  const std::lock_guard lock(shard.mutex);
  claim.as_of = shard.catch_up(now);
  const bool is_forgiven = was_reset_since_charge(shard, claim);
  if (!is_forgiven) note_unsettled(shard, claim, true);

  const State state = current_state(shard, claim);
  if (cost > claim.cost) {
    charge_units(shard, claim, cost - claim.cost);
  } else {
    if (cost < claim.cost && !is_forgiven && state.data() != blank_.data()) {
      refund(claim.rule, state, claim.cost - cost, claim.receipt, tick_of(claim));
      claim.counters->note_count_changed(shard, claim.key, state);
    }
    claim.standing = standing_of(claim.rule, state, tick_of(claim));
    if (const Line* line = line_of(shard, claim)) line->wake_first();
  }
  claim.cost = cost;
  claim.provisional = false;
}

void LocalStore::read(Claim& claim, Instant now) {
  const std::lock_guard lock(shard_of(claim).mutex);
  look(claim, nullptr, now);
}

}  // namespace penstock::limit
