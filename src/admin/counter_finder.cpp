#include "admin/counter_finder.hpp"

#include <format>

#include "admin/admin_request.hpp"
#include "admission/describe.hpp"
#include "base/text.hpp"
#include "limit/counters.hpp"

namespace penstock::admin {
namespace {

using admission::NamedCounter;
using admission::WordMeaning;
using identity::KeyHandle;
using identity::KeyLabel;
using telemetry::LimitCounts;
using telemetry::RankedKey;

constexpr std::size_t max_names_listed = 100;

std::string describe_keys_taken(const admission::Limit& limit) {
  const char* const advice = limit.per.empty() ? "so it takes no key"
                             : limit.per.size() == 1
                                 ? "so it needs one as its key, or a handle"
                                 : "so it needs a key for each of those, in order, or a handle";
  const bool can_be_missing = std::ranges::any_of(limit.per, &identity::KeySource::can_be_absent);
  return std::format("The limit {} is {}, {}.{}", limit.quoted_name, describe_counters(limit),
                     advice,
                     can_be_missing && limit.falls_back_on_address()
                         ? " A caller who sent none goes by IP address."
                         : "");
}

}  // namespace

const admission::Limit& find_limit(const admission::Policy& policy, std::string_view name) {
  std::vector<std::string_view> known;
  for (const admission::Limit* limit : policy.every_limit()) {
    if (limit->name == name) return *limit;
    if (known.size() < max_names_listed) known.push_back(limit->quoted_name);
  }
  if (known.size() <= policy.limits.size()) known.emplace_back("...");
  throw ApiError(name.empty() ? 400 : 404,
                 std::format("{} The limits are: {}.",
                             name.empty() ? "Name a limit, with ?limit=NAME."
                                          : std::format("No limit is called \"{}\".", name),
                             join(known, ", ")));
}

CounterFinder::CounterFinder(const telemetry::Metrics& metrics, const admission::Limit& limit,
                             SteadyTime now)
    : policy_(metrics.policy()),
      limit_(limit),
      busiest_(metrics.top_keys(limit, &LimitCounts::busiest, now)),
      most_refused_(metrics.top_keys(limit, &LimitCounts::most_refused, now)) {}

// No error shows a key, since it may be a secret.
std::vector<NamedCounter> CounterFinder::candidates(std::span<const std::string> parts) const {
  if (parts.size() == 1) {
    if (const auto handle = KeyHandle::parse(parts[0])) return {counter_with(*handle)};
    if (parts[0].empty() || (parts[0] == "all" && limit_.per.empty())) parts = {};
  }
  if (parts.size() != limit_.per.size()) throw ApiError(400, describe_keys_taken(limit_));
  std::vector<NamedCounter> found;
  for (const auto meaning : {WordMeaning::missing_part, WordMeaning::literal}) {
    const auto parsed = parse_key_words(policy_, limit_, parts, meaning);
    if (!parsed || (!found.empty() && found.back().check.key == parsed->key)) continue;
    const RankedKey* const seen = find_ranked(KeyHandle::of(parsed->key));
    found.push_back(
        counter_of(seen != nullptr ? static_cast<const admission::KeyInfo&>(*seen) : *parsed));
  }
  if (found.empty()) throw ApiError(404, "That key is not known. " + describe_keys_taken(limit_));
  return found;
}

NamedCounter CounterFinder::counter_with(KeyHandle handle) const {
  if (const RankedKey* const ranked = find_ranked(handle)) return counter_of(*ranked);
  const auto key = limit_.counters->find_key(handle.bits, KeyHandle::mask);
  if (!key) {
    throw ApiError(404, std::format("The limit {} has no counter {}. It has expired, or the handle "
                                    "comes from another node or from before a restart.",
                                    limit_.quoted_name, handle.text()));
  }
  return counter_of({.key = *key, .kind = KeyLabel::Kind::secret});
}

const RankedKey* CounterFinder::find_ranked(KeyHandle handle) const {
  for (const auto* ranked_keys : {&busiest_, &most_refused_}) {
    const auto found = std::ranges::find(
        *ranked_keys, handle, [](const RankedKey& one) { return KeyHandle::of(one.key); });
    if (found != ranked_keys->end()) return &*found;
  }
  return nullptr;
}

}  // namespace penstock::admin
