#pragma once

#include <cassert>
#include <memory>
#include <mutex>
#include <vector>

#include "admission/policy.hpp"
#include "admission/policy_subset.hpp"
#include "telemetry/count.hpp"
#include "telemetry/request_record.hpp"
#include "telemetry/top_keys.hpp"

namespace penstock::telemetry {

// Aligned so that no two workers write to one cache line.
struct alignas(64) RouteCounts {
  std::array<Count, admission::outcome_names.size()> outcomes;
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
  // Keeps the counts of `previous` for the routes and limits that both have.
  Metrics(std::shared_ptr<const admission::Policy> policy, std::size_t workers,
          const Metrics* previous);

  // The same counts, for the subset's routes and limits alone. It has no policy().
  Metrics(const Metrics& whole, const admission::PolicySubset& subset);

  const admission::Policy& policy() const {
    assert(policy_ != nullptr);
    return *policy_;
  }
  // Null is for the requests that have no route.
  PerWorker<RouteCounts>& of(const admission::Route* route) const {
    return route == nullptr ? *routes_.back() : *routes_[route->position];
  }
  PerWorker<LimitCounts>& of(const admission::Limit& limit) const {
    return *limits_[limit.position];
  }

  std::uint64_t requests(const admission::Route* route, admission::Outcome outcome) const;
  // Over all workers, the most frequent first.
  std::vector<RankedKey> top_keys(const admission::Limit& limit, TopKeys LimitCounts::* ranking,
                                  SteadyTime now) const;

 private:
  std::shared_ptr<const admission::Policy> policy_;
  std::vector<std::shared_ptr<PerWorker<RouteCounts>>> routes_;
  std::vector<std::shared_ptr<PerWorker<LimitCounts>>> limits_;
};

}  // namespace penstock::telemetry
