#include "upstream/connection_shares.hpp"

#include <algorithm>

namespace penstock::upstream {

// On its own, a caller on one route comes to three quarters of the capacity, a caller on many to
// five sixths, and an upstream to seven eighths. So each leaves some even for those closest to it.
std::array<ConnectionShares::Party, 3> ConnectionShares::parties_of(const Requester& requester) {
  constexpr std::uint64_t everyone = std::numeric_limits<std::uint64_t>::max();
  constexpr std::size_t unbounded = std::numeric_limits<std::uint32_t>::max();
  return {{{{requester.caller, requester.route}, 1},
           {{requester.caller, nullptr}, 2},
           {{everyone, requester.upstream}, requester.upstream != nullptr ? 3 : unbounded}}};
}

bool ConnectionShares::count(const Requester& requester) {
  const auto has_its_share = [&, free = capacity - used_](const Party& party) {
    const auto found = counts_.find(party.key);
    return (found == counts_.end() ? 0 : found->second) >= party.factor * free;
  };
  if (std::ranges::any_of(parties_of(requester), has_its_share)) return false;
  for (const Party& party : parties_of(requester)) ++counts_[party.key];
  return true;
}

void ConnectionShares::uncount(const Requester& requester) {
  for (const Party& party : parties_of(requester)) {
    if (--counts_[party.key] == 0) counts_.erase(party.key);
  }
}

}  // namespace penstock::upstream
