#include "telemetry/top_keys.hpp"

#include "admission/policy.hpp"

namespace penstock::telemetry {

void TopKeys::add(const admission::MatchedLimit& matched, const Digest& key, SteadyTime now) {
  if (now >= period_end_) age(now);
  Entry& entry = place_for(key);
  RankedKey& ranked = entry.ranked;
  if (ranked.key != key) {
    // An overflow counter is not that of the caller who came to it first.
    const identity::KeyLabel label = limit::is_overflow_key(key)
                                         ? identity::KeyLabel{identity::KeyLabel::Kind::secret}
                                         : matched.label;
    const bool is_per_route = matched.limit->is_per(identity::KeySource::Kind::route);
    ranked.key = key;
    ranked.kind = label.kind;
    ranked.addresses = label.addresses;
    ranked.client = label.client != nullptr ? label.client->name : std::string_view();
    ranked.route = is_per_route ? matched.route->name : std::string_view();
    ranked.count = entry.count_this_period = 0;
  }
  if (!matched.plan.empty()) {
    ranked.rate_owner =
        matched.rate_owner != nullptr ? matched.rate_owner->name : std::string_view();
    ranked.plan = matched.plan;
  }
  ++ranked.count;
  ++entry.count_this_period;
  ++entry.weight;
}

TopKeys::Entry& TopKeys::place_for(const Digest& key) {
  Entry* lightest = nullptr;
  for (std::uint16_t& position : buckets_[key.high % bucket_count]) {
    if (position == 0) {
      position = static_cast<std::uint16_t>(entries_.size() + 1);
      return entries_.emplace_back();
    }
    Entry& entry = entries_[position - 1];
    if (entry.ranked.key == key) return entry;
    if (lightest == nullptr || entry.weight < lightest->weight) lightest = &entry;
  }
  return *lightest;
}

void TopKeys::age(SteadyTime now) {
  const bool has_skipped_one = now - period >= period_end_;
  for (Entry& entry : entries_) {
    entry.weight = entry.ranked.count = has_skipped_one ? 0 : entry.count_this_period;
    entry.count_this_period = 0;
  }
  period_end_ = (has_skipped_one ? now : period_end_) + period;
}

std::vector<RankedKey> TopKeys::recent(SteadyTime now) {
  if (now >= period_end_) age(now);
  std::vector<RankedKey> ranked_keys;
  for (const Entry& entry : entries_) {
    if (entry.ranked.count > 0) ranked_keys.push_back(entry.ranked);
  }
  return ranked_keys;
}

}  // namespace penstock::telemetry
