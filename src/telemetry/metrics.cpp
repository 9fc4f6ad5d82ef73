#include "telemetry/metrics.hpp"

#include <ranges>
#include <unordered_map>

namespace penstock::telemetry {
namespace {

// The last name, which is empty, is for requests with no route.
std::vector<std::string> route_names(const admission::Policy& policy) {
  std::vector<std::string> names(policy.routes.size() + 1);
  std::ranges::transform(policy.routes, names.begin(), &admission::Route::name);
  return names;
}

// A key's digest is valid only in its own table, and a shared limit computes it differently.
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
  // Gives each name the previous counts of that name, or new ones.
  const auto carry_over = [&]<class Counts>(std::vector<std::shared_ptr<Counts>> Metrics::* list,
                                            auto names_in) {
    std::unordered_map<std::string, std::shared_ptr<Counts>> kept;
    if (previous != nullptr) {
      for (auto&& [name, counts] : std::views::zip(names_in(previous->policy()), previous->*list)) {
        kept[std::move(name)] = counts;
      }
    }
    for (const std::string& name : names_in(*policy_)) {
      (this->*list).push_back(kept[name] ? kept[name] : std::make_shared<Counts>(workers));
    }
  };
  carry_over(&Metrics::routes_, route_names);
  carry_over(&Metrics::limits_, limit_names);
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
  // Ties are broken by key, so that a list on the dashboard does not shuffle.
  std::ranges::sort(merged, [](const RankedKey& one, const RankedKey& other) {
    return std::tie(other.count, one.key.high) < std::tie(one.count, other.key.high);
  });
  return merged;
}

}  // namespace penstock::telemetry
