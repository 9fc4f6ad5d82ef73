#include "limit/local_store.hpp"

#include <algorithm>
#include <cassert>

#include "limit/counters.hpp"
#include "limit/shard.hpp"

namespace penstock::limit {
namespace {

constexpr Rule in_flight{.shape = {.algorithm = Algorithm::concurrency}};

Shard& shard_of(const DecisionEntry& entry) {
  return entry.check.counters->shard_of(entry.result.key);
}

// Holds the shards of all the entries. Every worker takes them in the same order.
class ShardLocks {
 public:
  ShardLocks(std::vector<Shard*>& shards, const std::vector<DecisionEntry>& entries)
      : shards_(shards) {
    shards_.clear();
    for (const DecisionEntry& entry : entries) shards_.push_back(&shard_of(entry));
    if (shards_.size() > 1) {
      std::ranges::sort(shards_);
      shards_.erase(std::ranges::unique(shards_).begin(), shards_.end());
    }
    for (Shard* shard : shards_) shard->mutex.lock();
  }
  ShardLocks(const ShardLocks&) = delete;
  ShardLocks& operator=(const ShardLocks&) = delete;
  ~ShardLocks() {
    for (Shard* shard : shards_) shard->mutex.unlock();
  }

 private:
  std::vector<Shard*>& shards_;
};

Tick tick_of(const DecisionEntry& entry) {
  return tick_of(entry.check.rule.shape, entry.result.as_of);
}
Tick steady_tick_of(const DecisionEntry& entry) {
  return entry.result.as_of.steady.time_since_epoch().count();
}

WaitQueue* queue_of(Shard& shard, const DecisionEntry& entry) {
  if (shard.queues.empty()) return nullptr;
  const auto found = shard.queues.find(entry.result.key);
  return found == shard.queues.end() ? nullptr : &found->second;
}

Duration ban_left(Shard& shard, const DecisionEntry& entry, bool only_reads) {
  const State ban = shard.bans.find(entry.result.key);
  if (ban.empty()) return {};
  // No ban has longer to run than a new one would, whatever the config or the clock said before.
  const Tick end = std::min(ban[0].time, steady_tick_of(entry) + entry.ban().count());
  if (!only_reads) ban[0].time = end;
  return Duration(std::max<Tick>(end - steady_tick_of(entry), 0));
}

bool was_reset_since_charge(Shard& shard, const DecisionEntry& entry) {
  if (entry.charge.epoch >= shard.epoch) return false;
  const State reset = shard.resets.find(entry.result.key);
  return !reset.empty() && entry.charge.epoch < reset[0].units;
}

// Requests that are still in flight may yet be refunded, so they get nobody banned.
void ban_if_over_limit(DecisionEntry& entry) {
  if (entry.ban() == Duration() || !entry.result.lacked_room || entry.result.banned ||
      entry.result.wait == never)
    return;
  Shard& shard = shard_of(entry);
  const State unsettled = shard.unsettled.find(entry.result.key);
  const Units settled = entry.result.usage.used - (unsettled.empty() ? 0 : unsettled[0].units);
  if (settled + entry.check.room_needed() <= entry.rule().capacity) return;
  entry.check.counters->ban(shard, entry.result.key, entry.result.as_of.steady, entry.ban());
  entry.apply_ban(entry.ban());
}

void update_unsettled(Shard& shard, const DecisionEntry& entry, bool is_settled) {
  if (entry.ban() == Duration() || !entry.charge.provisional || entry.charge.cost == 0) return;
  const Tick now = steady_tick_of(entry);
  State state = shard.unsettled.find(entry.result.key);
  if (state.empty()) state = shard.unsettled.insert(entry.result.key, now);
  if (is_settled) {
    refund(in_flight, state, entry.charge.cost, 0, now);
  } else {
    charge(in_flight, state, entry.charge.cost, now);
  }
  shard.unsettled.track_expiry(state);
  entry.check.counters->mark_for_export(shard, entry.result.key);
}

void charge_units(Shard& shard, DecisionEntry& entry, Units units) {
  const Tick now = tick_of(entry);
  State state = shard.counts.find(entry.result.key);
  if (state.empty()) {
    state = entry.check.counters->insert_count(shard, entry.result.key, now);
    advance(entry.rule(), state, now);
  }
  entry.charge.receipt = charge(entry.rule(), state, units, now);
  entry.result.usage = usage_of(entry.rule(), state, now);
  entry.check.counters->on_count_changed(shard, entry.result.key, state);
}

void charge_if_room(DecisionEntry& entry) {
  assert(!entry.result.charged);
  if (entry.result.lacked_room) return;
  Shard& shard = shard_of(entry);
  if (entry.charge.cost > 0) charge_units(shard, entry, entry.charge.cost);
  update_unsettled(shard, entry, false);
  entry.charge.epoch = shard.epoch;
  entry.result.charged = true;
}

void leave_queue(Decision& decision) {
  if (!decision.queue) return;
  const DecisionEntry& entry = decision.entries[*std::exchange(decision.queue, std::nullopt)];
  Shard& shard = shard_of(entry);
  WaitQueue& queue = *queue_of(shard, entry);
  queue.leave(decision);
  if (queue.empty()) {
    shard.queues.erase(entry.result.key);
  } else {
    queue.wake_first();
  }
}

// Puts the decision in the queue of the entry that has longest to wait, if all of them may.
bool enqueue(Decision& decision) {
  std::size_t slowest = 0;
  SteadyTime latest = SteadyTime::min();
  for (std::size_t index = 0; index < decision.entries.size(); ++index) {
    if (!decision.entries[index].refuses()) continue;
    const auto when = decision.entries[index].retry_time(decision.arrival);
    if (!when) return false;
    if (*when > latest) std::tie(latest, slowest) = std::pair(*when, index);
  }
  decision.ask_again = latest;
  if (decision.queue == slowest) return true;

  static std::atomic<std::uint64_t> last_turn = 0;
  if (!decision.queue) decision.turn = ++last_turn;

  leave_queue(decision);
  const DecisionEntry& entry = decision.entries[slowest];
  WaitQueue& queue = shard_of(entry).queues[entry.result.key];
  if (queue.full()) return false;
  queue.join(decision, entry.check.room_needed());
  decision.queue = slowest;
  return true;
}

}  // namespace

State LocalStore::blank_state(const Shape& shape) {
  const State state(blank_.data(), width_of(shape));
  std::ranges::fill(state, Cell{});
  return state;
}

State LocalStore::current_state(Shard& shard, DecisionEntry& entry) {
  State state = shard.counts.find(entry.result.key);
  if (state.empty()) state = blank_state(entry.check.rule.shape);
  advance(entry.rule(), state, tick_of(entry));
  return state;
}

// Advancing under a rule that is not the key's own could refill a bucket or end a window early.
State LocalStore::current_copy(Shard& shard, DecisionEntry& entry) {
  const State copy = blank_state(entry.check.rule.shape);
  std::ranges::copy(shard.counts.find(entry.result.key), copy.begin());
  advance(entry.rule(), copy, tick_of(entry));
  return copy;
}

void LocalStore::check_counter(DecisionEntry& entry, const Decision* decision, Instant now) {
  Shard& shard = shard_of(entry);
  entry.result.as_of = shard.advance_clock(now);
  const Tick tick = tick_of(entry);
  const bool only_reads = decision == nullptr;
  const Duration banned_for =
      entry.ban() == Duration() ? Duration() : ban_left(shard, entry, only_reads);

  // A waiter's key has to stay what its queue is filed under.
  const bool may_overflow = !entry.check.never_overflows &&
                            entry.result.counted_by != CountedBy::store &&
                            (only_reads || !decision->queue);
  if (may_overflow && entry.check.counters->full() && shard.counts.find(entry.result.key).empty()) {
    entry.check.counters->sweep_counts(shard, tick);
    if (entry.check.counters->full()) {
      entry.result.key = overflow_key(entry.result.key);

      if (!only_reads) entry.check.counters->events().add(Event::overflow);
    }
  }

  const State state = only_reads ? current_copy(shard, entry) : current_state(shard, entry);
  const WaitQueue* const queue = only_reads ? nullptr : queue_of(shard, entry);
  const Units needed = entry.check.room_needed();
  const Units ahead = queue != nullptr && needed > 0 ? queue->units_ahead_of(*decision) : 0;
  const bool can_fit = entry.can_ever_fit();
  entry.result.wait = can_fit ? wait_for(entry.rule(), state, ahead + needed, tick) : never;
  entry.result.lacked_room = entry.result.wait != Duration();
  if (can_fit && entry.check.is_concurrency()) entry.result.wait = {};
  entry.result.usage = usage_of(entry.rule(), state, tick);
  entry.result.banned = false;
  if (banned_for > Duration()) entry.apply_ban(banned_for);
}

Verdict LocalStore::decide(Decision& decision, Instant now) {
  if (decision.purpose != Purpose::charge) {
    for (DecisionEntry& entry : decision.entries) {
      if (decision.purpose == Purpose::reset) entry.check.counters->reset(entry.result.key, now);
      read(entry, now);
    }
    return Verdict::admitted;
  }
  const ShardLocks locks(locked_, decision.entries);
  bool refused = false;
  for (DecisionEntry& entry : decision.entries) {
    check_counter(entry, &decision, now);
    refused = refused || entry.refuses();
  }
  if (refused && enqueue(decision)) return Verdict::pending;
  leave_queue(decision);

  for (DecisionEntry& entry : decision.entries) {
    ban_if_over_limit(entry);
    if (!refused) charge_if_room(entry);
  }
  return refused ? Verdict::refused : Verdict::admitted;
}

bool LocalStore::charge_local(Decision& decision, Instant now, const KeyTest& was_refused_lately) {
  const ShardLocks locks(locked_, decision.entries);
  bool refused = false;
  for (DecisionEntry& entry : decision.entries) {
    check_counter(entry, &decision, now);
    const WaitQueue* const queue = queue_of(shard_of(entry), entry);
    const bool is_behind = queue != nullptr && queue->units_ahead_of(decision) > 0;
    const bool is_own = entry.result.counted_by != CountedBy::store;
    // Only the store knows how many slots are free, so its waiters ask one at a time.
    if (!is_own && is_behind && entry.check.is_concurrency()) entry.result.lacked_room = true;
    refused = refused ||
              (entry.refuses() && (is_own || is_behind || was_refused_lately(entry.result.key)));
  }
  if (refused) return false;
  for (DecisionEntry& entry : decision.entries) {
    if (entry.result.counted_by == CountedBy::store) continue;
    ban_if_over_limit(entry);
    charge_if_room(entry);
  }
  return true;
}

Verdict LocalStore::queue_or_refuse(Decision& decision) {
  const ShardLocks locks(locked_, decision.entries);
  if (enqueue(decision)) return Verdict::pending;
  leave_queue(decision);
  for (DecisionEntry& entry : decision.entries) {
    if (entry.result.counted_by != CountedBy::store) ban_if_over_limit(entry);
  }
  return Verdict::refused;
}

void LocalStore::withdraw(Decision& decision) {
  if (!decision.queue) return;
  const std::lock_guard lock(shard_of(decision.entries[*decision.queue]).mutex);
  leave_queue(decision);
}

void LocalStore::settle(DecisionEntry& entry, Units cost, Instant now) {
  Shard& shard = shard_of(entry);
  const std::lock_guard lock(shard.mutex);
  entry.result.as_of = shard.advance_clock(now);
  const bool was_reset = was_reset_since_charge(shard, entry);
  if (!was_reset) update_unsettled(shard, entry, true);

  const State state = current_state(shard, entry);
  if (cost > entry.charge.cost) {
    charge_units(shard, entry, cost - entry.charge.cost);
  } else {
    if (cost < entry.charge.cost && !was_reset && state.data() != blank_.data()) {
      refund(entry.rule(), state, entry.charge.cost - cost, entry.charge.receipt, tick_of(entry));
      entry.check.counters->on_count_changed(shard, entry.result.key, state);
    }
    entry.result.usage = usage_of(entry.rule(), state, tick_of(entry));
    if (const WaitQueue* queue = queue_of(shard, entry)) queue->wake_first();
  }
  entry.charge.cost = cost;
  entry.charge.provisional = false;
}

void LocalStore::read(DecisionEntry& entry, Instant now) {
  const std::lock_guard lock(shard_of(entry).mutex);
  check_counter(entry, nullptr, now);
}

}  // namespace penstock::limit
