#include "shared/item.hpp"

#include "limit/calendar.hpp"
#include "limit/counters.hpp"
#include "shared/names.hpp"

namespace penstock::shared {

using namespace std::chrono_literals;

Item Items::make(const limit::DecisionEntry& entry, Instant now) {
  auto& [limit, last_met] = limits_[entry.check.counters];
  last_met = now.steady;
  if (!limit) {
    limit = std::make_shared<SharedLimit>(
        SharedLimit{entry.check.counters->shared_from_this(),
                    limit_stem(prefix_, entry.check.counters->identity())});
  }
  const WallTime time = client_.time_at(now);
  Duration life = entry.check.is_concurrency() ? 10s : entry.check.rule.shape.period;
  if (entry.check.rule.calendar != nullptr)
    life = entry.check.rule.calendar->window_at(time).end - time;
  return {limit, entry.check.fingerprint, entry.result.key, Order::of(entry, time),
          now.steady + life};
}

void Items::drop_unused(SteadyTime now) {
  std::erase_if(limits_, [now](const auto& entry) {
    const auto& [limit, last_met] = entry.second;
    return limit.use_count() == 1 && last_met + 1s < now;
  });
}

}  // namespace penstock::shared
