#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "limit/table.hpp"
#include "limit/wait_queue.hpp"

namespace penstock::limit {

// All that one limit knows about a share of its keys, under one lock.
struct Shard {
  explicit Shard(const Shape& shape) : counts(width_of(shape)) {}

  // Workers read the clocks before they queue for the lock. This returns their time, moved up to
  // the latest that anyone has acted on, so that none of them reopens a window that has closed.
  Instant advance_clock(Instant now) {
    constexpr Duration min_step_back = std::chrono::milliseconds(250);
    constexpr Duration min_jump = std::chrono::minutes(1);
    if (now.steady < latest.steady) return latest;
    if (now.wall < latest.wall && latest.wall - now.wall < min_step_back) now.wall = latest.wall;
    if (now.wall - latest.wall > now.steady - latest.steady + min_jump &&
        latest.wall != WallTime()) {
      distrusts_clock_until = now.steady + std::chrono::hours(1);
    }
    return latest = now;
  }

  std::mutex mutex;
  Instant latest;
  // Set when the wall clock jumps ahead.
  SteadyTime distrusts_clock_until;
  Table counts;
  // {the ban's end, 1}, on the steady clock.
  Table bans{1};
  // The provisional part of `counts`, kept as a concurrency count, for limits that ban.
  Table unsettled{1};
  // {when what was cleared would have run out, on the steady clock; the epoch that the reset began}
  Table resets{1};
  // Rises with each reset. It follows the steady clock, so that it goes on rising in a process that
  // takes the counters over.
  std::int64_t epoch = 0;
  std::unordered_map<Digest, WaitQueue, Digest::Hash> queues;
  // The keys that have changed since they were last exported.
  std::unordered_set<Digest, Digest::Hash> unexported;
};

inline Tick steady_tick(Instant now) { return now.steady.time_since_epoch().count(); }

// Calls `visit` on each shard that exists, holding its lock.
template <class Shards, class Visit>
void for_each_shard(const Shards& shards, Visit visit) {
  for (const auto& slot : shards) {
    Shard* const shard = slot.load();
    if (shard == nullptr) continue;
    const std::lock_guard lock(shard->mutex);
    visit(*shard);
  }
}

}  // namespace penstock::limit
