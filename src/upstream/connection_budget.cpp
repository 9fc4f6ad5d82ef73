#include "upstream/connection_budget.hpp"

#include <algorithm>

namespace penstock::upstream {

// With no competition, a caller gets 3/4 of the capacity on one route and 5/6 on many, and an
// upstream gets 7/8. So each leaves some even for its caller's other routes, or other callers.
std::array<ConnectionBudget::Quota, 3> ConnectionBudget::quotas_of(const Requester& requester) {
  constexpr std::uint64_t everyone = std::numeric_limits<std::uint64_t>::max();
  constexpr std::size_t unbounded = std::numeric_limits<std::uint32_t>::max();
  return {{{{requester.caller, requester.route}, 1},
           {{requester.caller, nullptr}, 2},
           {{everyone, requester.upstream}, requester.upstream != nullptr ? 3 : unbounded}}};
}

bool ConnectionBudget::count(const Requester& requester) {
  const auto is_used_up = [&, free = capacity - used_](const Quota& quota) {
    const auto found = counts_.find(quota.key);
    return (found == counts_.end() ? 0 : found->second) >= quota.factor * free;
  };
  if (std::ranges::any_of(quotas_of(requester), is_used_up)) return false;
  for (const Quota& quota : quotas_of(requester)) ++counts_[quota.key];
  return true;
}

void ConnectionBudget::uncount(const Requester& requester) {
  for (const Quota& quota : quotas_of(requester)) {
    if (--counts_[quota.key] == 0) counts_.erase(quota.key);
  }
}

}  // namespace penstock::upstream
