#include "shared/batch_item.hpp"

#include "limit/calendar.hpp"
#include "limit/counters.hpp"

namespace penstock::shared {

using namespace std::chrono_literals;

BatchItem BatchItemFactory::make(const limit::DecisionEntry& entry, Instant now) {
  const limit::CounterCheck& check = entry.check;
  auto& [limit, last_used] = limits_[check.counters];
  last_used = now.steady;
  if (!limit) {
    limit = std::make_shared<SharedLimit>(
        SharedLimit{check.counters->shared_from_this(),
                    counter_key_prefix(prefix_, check.counters->identity())});
  }
  const WallTime time = backend_.time_at(now);
  Duration lifetime = check.is_concurrency() ? 10s : check.rule.shape.period;
  if (check.rule.calendar != nullptr) lifetime = check.rule.calendar->window_at(time).end - time;
  return {limit, check.fingerprint, entry.result.key, CounterOp::of(entry, time),
          now.steady + lifetime};
}

void BatchItemFactory::drop_unused(SteadyTime now) {
  std::erase_if(limits_, [now](const auto& entry) {
    const auto& [limit, last_used] = entry.second;
    return limit.use_count() == 1 && last_used + 1s < now;
  });
}

}  // namespace penstock::shared
