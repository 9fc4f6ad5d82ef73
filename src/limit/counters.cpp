#include "limit/counters.hpp"

#include <algorithm>
#include <bit>

#include "limit/shard.hpp"

namespace penstock::limit {
namespace {

// A shard's table grows under its lock, so wide states are spread over more of them.
std::size_t shard_count_for(const Shape& shape) {
  return Counters::part_count * std::min<std::size_t>(std::bit_floor(width_of(shape)), 16);
}

// A jump of the clock may be a mistake. If it is corrected, no quota must have been swept away.
bool may_forget(const Shape& shape, const Shard& shard) {
  return shard.latest.steady >= shard.distrusts_clock_until || !shape.follows_clock ||
         !Counters::is_durable(shape);
}

// Returns how long the key's state had left to run.
Tick clear(Table& table, const Digest& key, Tick now) {
  const State state = table.find(key);
  if (state.empty()) return 0;
  const Tick left = state[0].time - now;
  std::ranges::fill(state, Cell{});
  table.track_expiry(state);
  return left;
}

void record_reset(Shard& shard, const Digest& key, Tick now, Tick matters_for) {
  State state = shard.resets.find(key);
  if (state.empty()) state = shard.resets.insert(key, now);
  shard.epoch = std::max(shard.epoch + 1, now);
  state[0] = {std::max(state[0].time, now + matters_for), shard.epoch};
  shard.resets.track_expiry(state);
}

}  // namespace

Counters::Counters(std::string identity, const Shape& shape, const Digester& digester)
    : identity_(std::move(identity)),
      shape_(shape),
      digester_(digester),
      shared_key_(digester_("")),
      shards_(shard_count_for(shape)) {}

Counters::~Counters() {
  for (const auto& shard : shards_) delete shard.load();
}

Shard& Counters::make_shard(std::size_t index) {
  auto made = std::make_unique<Shard>(shape_);
  Shard* existing = nullptr;
  return shards_[index].compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

std::span<const std::atomic<Shard*>> Counters::shards_in(std::size_t first_part,
                                                         std::size_t parts) const {
  const std::size_t per_part = shards_.size() / part_count;
  return std::span(shards_).subspan(first_part * per_part, parts * per_part);
}

std::size_t Counters::ban_count() const {
  std::size_t count = 0;
  for_each_shard(shards_, [&](Shard& shard) { count += shard.bans.size(); });
  return count;
}

std::vector<std::pair<Digest, Units>> Counters::slots_in_use() const {
  std::vector<std::pair<Digest, Units>> slots;
  for_each_shard(shards_, [&](Shard& shard) {
    shard.counts.for_each([&](const Digest& key, State state) {
      if (state[0].units > 0) slots.emplace_back(key, state[0].units);
    });
  });
  return slots;
}

std::optional<Digest> Counters::find_key(std::uint64_t ending, std::uint64_t mask) {
  std::optional<Digest> found;
  const auto compare = [&](const Digest& key, State /*state*/) {
    if ((key.high & mask) == ending) found = key;
  };
  Shard& shard = shard_of({ending, 0});
  const std::lock_guard lock(shard.mutex);
  shard.counts.for_each(compare);
  shard.bans.for_each(compare);
  return found;
}

State Counters::insert_count(Shard& shard, const Digest& key, Tick now) {
  const std::size_t before = shard.counts.size();
  const Tick expired_by = may_forget(shape_, shard) ? now : std::numeric_limits<Tick>::min();
  const State state = shard.counts.insert(key, expired_by);
  size_.fetch_add(shard.counts.size() - before, std::memory_order_relaxed);
  return state;
}

void Counters::on_count_changed(Shard& shard, const Digest& key, State state) {
  shard.counts.track_expiry(state);
  mark_for_export(shard, key);
  if (is_durable(shape_) && tracks_changes_.load(std::memory_order_relaxed)) {
    shard.counts.mark_changed(key, state);
  }
}

void Counters::sweep_counts(Shard& shard, Tick now) {
  const std::size_t before = shard.counts.size();
  shard.counts.sweep(now);
  size_.fetch_sub(before - shard.counts.size(), std::memory_order_relaxed);
}

void Counters::ban(Shard& shard, const Digest& key, SteadyTime now, Duration length) {
  const Tick start = now.time_since_epoch().count();
  State state = shard.bans.find(key);
  if (state.empty()) {
    // Bans can outlast counters, so they need a bound of their own.
    if (shard.bans.size() > max_keys_ / shards_.size() + 64) return;
    state = shard.bans.insert(key, start);
  }
  state[0] = {start + length.count(), 1};
  shard.bans.track_expiry(state);
  mark_for_export(shard, key);
  if (tracks_changes_) shard.bans.mark_changed(key, state);
}

void Counters::sweep(Instant now, std::size_t first_part, std::size_t parts) {
  for_each_shard(shards_in(first_part, parts), [&](Shard& locked) {
    const Instant latest = locked.advance_clock(now);
    if (may_forget(shape_, locked)) sweep_counts(locked, tick_of(shape_, latest));
    locked.bans.sweep(steady_tick(latest));
    locked.unsettled.sweep(steady_tick(latest));
    locked.resets.sweep(steady_tick(latest));
  });
}

void Counters::reset(const Digest& key, Instant now) {
  if (shape_.algorithm == Algorithm::concurrency) return;
  Shard& shard = shard_of(key);
  const std::lock_guard lock(shard.mutex);
  const Tick matters_for = std::max(clear(shard.counts, key, tick_of(shape_, now)),
                                    clear(shard.bans, key, steady_tick(now)));
  clear(shard.unsettled, key, steady_tick(now));
  mark_for_export(shard, key);
  if (matters_for > 0) record_reset(shard, key, steady_tick(now), matters_for);
  if (const State state = shard.counts.find(key); !state.empty()) {
    on_count_changed(shard, key, state);
  }
  if (!shard.bans.find(key).empty()) ban(shard, key, now.steady, {});
  if (const auto queue = shard.queues.find(key); queue != shard.queues.end())
    queue->second.wake_first();
}

void Counters::overwrite(const Digest& key, std::span<const Cell> cells, Duration banned_for,
                         Instant now) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock(shard.mutex);
  if (banned_for > Duration() || !shard.bans.find(key).empty())
    ban(shard, key, now.steady, banned_for);
  State state = shard.counts.find(key);
  if (state.empty()) {
    if (full() || std::ranges::count(cells, 0, &Cell::units) == std::ssize(cells)) return;
    state = insert_count(shard, key, tick_of(shape_, now));
  }
  std::ranges::copy(cells, state.begin());
  mark_for_export(shard, key);
  shard.counts.track_expiry(state);
}

}  // namespace penstock::limit
