#include "telemetry/top_keys.hpp"

#include "admission/policy.hpp"

namespace penstock::telemetry {
namespace {

// Most keys have no client or route, and clear() is much cheaper than assigning an empty string.
void copy_name(const auto* named, std::string& name) {
  if (named == nullptr) return name.clear();
  name = named->name;
}

}  // namespace

void TopKeys::add(const admission::MatchedLimit& matched, const Digest& key, SteadyTime now) {
  if (now >= period_end_) start_period(now);
  auto& entry = keys_.add(key);
  TrackedKey& tracked = entry.payload;
  if (entry.count == 1) {
    // An overflow counter does not belong to the caller who reached it first.
    const identity::KeyLabel label = limit::is_overflow_key(key)
                                         ? identity::KeyLabel{identity::KeyLabel::Kind::secret}
                                         : matched.label;
    const bool is_per_route = matched.limit->is_per(identity::KeySource::Kind::route);
    tracked.kind = label.kind;
    tracked.addresses = label.addresses;
    copy_name(label.client, tracked.client);
    copy_name(is_per_route ? matched.route : nullptr, tracked.route);
    tracked.previous_period_count = 0;
  }
  if (!matched.plan.empty()) {
    copy_name(matched.rate_owner, tracked.rate_owner);
    tracked.plan = matched.plan;
  }
}

void TopKeys::start_period(SteadyTime now) {
  const bool has_skipped_one = now - period >= period_end_;
  keys_.recount([&](auto& entry) {
    std::uint64_t& previous = entry.payload.previous_period_count;
    return previous = has_skipped_one ? 0 : entry.count - previous;
  });
  period_end_ = (has_skipped_one ? now : period_end_) + period;
}

std::vector<RankedKey> TopKeys::recent(SteadyTime now) {
  if (now >= period_end_) start_period(now);
  std::vector<RankedKey> ranked_keys;
  for (const auto& entry : keys_.entries()) {
    if (entry.count > 0) ranked_keys.push_back({entry.payload, entry.count});
  }
  return ranked_keys;
}

}  // namespace penstock::telemetry
