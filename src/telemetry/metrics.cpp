#include "telemetry/metrics.hpp"

#include <unordered_map>

namespace penstock::telemetry {
namespace {

// Counts for each name: the earlier ones of that name, or new ones.
template <class Name, class Counts>
std::vector<std::shared_ptr<Counts>> carry_over(const std::vector<Name>& names,
                                                const std::vector<Name>& earlier_names,
                                                const std::vector<std::shared_ptr<Counts>>& earlier,
                                                std::size_t workers) {
  std::unordered_map<Name, std::shared_ptr<Counts>> kept;
  for (std::size_t index = 0; index < earlier_names.size(); ++index) {
    kept[earlier_names[index]] = earlier[index];
  }
  std::vector<std::shared_ptr<Counts>> counts;
  counts.reserve(names.size());
  for (const Name& name : names) {
    counts.push_back(kept[name] ? kept[name] : std::make_shared<Counts>(workers));
  }
  return counts;
}

std::vector<std::string_view> route_names(const admission::Policy& policy) {
  std::vector<std::string_view> names(policy.routes.size() + 1);
  std::ranges::transform(policy.routes, names.begin(), [](const admission::Route& route) {
    return std::string_view(route.name);
  });
  return names;
}

// A key's digest means something only in its own table, and a shared limit makes it another way.
std::vector<std::string> limit_names(const admission::Policy& policy) {
  std::vector<std::string> names;
  for (const admission::Limit* limit : policy.every_limit()) {
    names.push_back(limit->identity() + (policy.shares(*limit) ? " shared" : ""));
  }
  return names;
}

}  // namespace

Metrics::Metrics(std::shared_ptr<const admission::Policy> policy, std::size_t workers,
                 const Metrics* previous)
    : policy_(std::move(policy)) {
  if (previous == nullptr) {
    routes_ = carry_over(route_names(*policy_), {}, routes_, workers);
    limits_ = carry_over(limit_names(*policy_), {}, limits_, workers);
    return;
  }
  const admission::Policy& earlier = *previous->policy_;
  routes_ = carry_over(route_names(*policy_), route_names(earlier), previous->routes_, workers);
  limits_ = carry_over(limit_names(*policy_), limit_names(earlier), previous->limits_, workers);
}

Metrics::Metrics(const Metrics& whole, const admission::PolicySubset& subset) {
  for (const auto* route : subset.original_routes()) {
    routes_.push_back(whole.routes_[route->position]);
  }
  for (const auto* limit : subset.original_limits()) {
    limits_.push_back(whole.limits_[limit->position]);
  }
}

std::uint64_t Metrics::requests(const admission::Route* route, admission::Outcome outcome) const {
  return of(route).total([&](const RouteCounts& counts) -> const Count& {
    return counts.outcomes[static_cast<std::size_t>(outcome)];
  });
}

std::vector<RankedKey> Metrics::top_keys(const admission::Limit& limit,
                                         TopKeys LimitCounts::* ranking, SteadyTime now) const {
  std::vector<RankedKey> merged;
  std::unordered_map<Digest, std::size_t, Digest::Hash> positions;
  of(limit).for_each([&](LimitCounts& counts) {
    std::unique_lock lock(counts.top_keys_mutex);
    std::vector<RankedKey> ranked_keys = (counts.*ranking).recent(now);
    lock.unlock();
    for (RankedKey& ranked : ranked_keys) {
      const auto [found, is_new] = positions.emplace(ranked.key, merged.size());
      if (is_new) {
        merged.push_back(std::move(ranked));
      } else {
        merged[found->second].count += ranked.count;
      }
    }
  });
  // Equals keep one order, so that a list that is being watched stands still.
  std::ranges::sort(merged, [](const RankedKey& one, const RankedKey& other) {
    return std::tie(other.count, one.key.high) < std::tie(one.count, other.key.high);
  });
  return merged;
}

}  // namespace penstock::telemetry
