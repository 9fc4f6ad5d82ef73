#include "limit/decision.hpp"

namespace penstock::limit {

std::optional<SteadyTime> DecisionEntry::retry_time(SteadyTime arrival) const {
  if (max_wait() == Duration() || result.banned || result.wait == never) return {};
  const SteadyTime deadline = arrival + max_wait();
  const SteadyTime now = result.as_of.steady;
  if (check.is_concurrency()) return now < deadline ? std::optional(deadline) : std::nullopt;
  // A wait measured between two clocks is a little off each time.
  const Duration leeway = std::chrono::milliseconds(now > arrival ? 1 : 0);
  return now + result.wait <= deadline + leeway ? std::optional(now + result.wait) : std::nullopt;
}

void DecisionEntry::apply_ban(Duration left) {
  result.lacked_room = result.banned = true;
  result.wait = std::max(result.wait, left);
  result.usage.remaining = 0;
  result.usage.reset = std::max(result.usage.reset, left);
}

void DecisionEntry::add_to_usage(Units units) {
  result.usage.used = std::max<Units>(result.usage.used + units, 0);
  result.usage.remaining = std::max<Units>(rule().capacity - result.usage.used, 0);
}

void DecisionEntry::mark_settled(Units final_cost) {
  add_to_usage(final_cost - charge.cost);
  charge.cost = final_cost;
  charge.provisional = false;
}

}  // namespace penstock::limit
