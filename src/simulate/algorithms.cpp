#include "simulate/algorithms.hpp"

#include <algorithm>
#include <set>

#include "limit/calendar.hpp"

namespace penstock::simulate {
namespace {

using admission::Limit;
using limit::Algorithm;
using limit::Calendar;

// Days in UTC need no calendar: they start on multiples of their length.
void set_calendar(Limit& limit) {
  limit.calendar = nullptr;
  limit.follows_billing_cycle = false;
  if (!limit.shape.follows_clock) return;
  if (!limit.monthly && limit.shape.period != std::chrono::weeks(1)) return;
  limit.calendar = &Calendar::of(limit.monthly ? Calendar::Unit::month : Calendar::Unit::week);
}

void drop_burst(limit::Allowance& allowance) { allowance.capacity = allowance.quota; }

}  // namespace

std::string_view name_of(Algorithm algorithm) {
  const auto found = std::ranges::find(rate_algorithms, algorithm, &NamedAlgorithm::algorithm);
  return found == rate_algorithms.end() ? "concurrency" : found->name;
}

void switch_algorithm(admission::Policy& policy, Algorithm algorithm) {
  std::set<std::string> switched;
  for (Limit& limit : policy.limits) {
    limit::Shape& shape = limit.shape;
    if (shape.algorithm == algorithm || shape.algorithm == Algorithm::concurrency) continue;
    switched.insert(limit.name);
    shape = {algorithm, algorithm == Algorithm::fixed_window,
             algorithm == Algorithm::sliding_window ? limit::default_cells : 0, shape.period};
    limit.jitter = {};
    set_calendar(limit);
    drop_burst(limit.allowance);
    for (auto& [plan, allowance] : limit.plans) drop_burst(allowance);
  }
  for (const auto& client : policy.identity.clients.all()) {
    for (auto& [name, allowance] : client->rates) {
      if (switched.contains(name)) drop_burst(allowance);
    }
  }
}

}  // namespace penstock::simulate
