#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "policy/excerpt.hpp"
#include "policy/snapshot.hpp"
#include "telemetry/count.hpp"
#include "telemetry/passage.hpp"
#include "telemetry/top_keys.hpp"

namespace penstock::telemetry {

// Aligned so that no two workers write to one cache line.
struct alignas(64) RouteCounts {
  std::array<Count, fate_names.size()> fates;
  // 1xx to 5xx.
  std::array<Count, 5> status_classes;
  Histogram duration;
  Histogram upstream_response;
};

struct alignas(64) LimitCounts {
  Count admitted;
  Count refused;
  std::atomic<SteadyTime> last_request = SteadyTime::min();
  std::atomic<SteadyTime> last_refusal = SteadyTime::min();

  std::mutex top_keys_mutex;
  TopKeys busiest;
  TopKeys most_refused;
};

// The counts of one config's routes and limits. Nothing in it grows with the number of callers.
class Metrics {
 public:
  // Goes on from `previous` for the routes and limits that it has too.
  Metrics(std::shared_ptr<const policy::Snapshot> snapshot, std::size_t workers,
          const Metrics* previous);

  // The same counts, for the excerpt's routes and limits alone. It has no snapshot.
  Metrics(const Metrics& whole, const policy::Excerpt& excerpt);

  const policy::Snapshot& snapshot() const { return *snapshot_; }
  // Null stands for the requests that have no route.
  PerWorker<RouteCounts>& of(const policy::Route* route) const {
    return route == nullptr ? *routes_.back() : *routes_[route->position];
  }
  PerWorker<LimitCounts>& of(const policy::Limit& limit) const { return *limits_[limit.position]; }

  std::uint64_t requests(const policy::Route* route, Fate fate) const;
  // Over all workers, the most frequent first.
  std::vector<Sighting> top_keys(const policy::Limit& limit, TopKeys LimitCounts::* ranking,
                                 SteadyTime now) const;

 private:
  std::shared_ptr<const policy::Snapshot> snapshot_;
  std::vector<std::shared_ptr<PerWorker<RouteCounts>>> routes_;
  std::vector<std::shared_ptr<PerWorker<LimitCounts>>> limits_;
};

}  // namespace penstock::telemetry
