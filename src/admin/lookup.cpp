#include "admin/lookup.hpp"

#include <format>

#include "admin/key_words.hpp"
#include "admin/visit.hpp"
#include "base/text.hpp"
#include "limit/counters.hpp"
#include "policy/describe.hpp"

namespace penstock::admin {
namespace {

using policy::Handle;
using policy::Holder;
using telemetry::LimitCounts;
using telemetry::Sighting;

constexpr std::size_t most_names_listed = 100;

std::string describe_keys_taken(const policy::Limit& limit) {
  const char* const advice = limit.per.empty() ? "so it takes no key"
                             : limit.per.size() == 1
                                 ? "so it needs one as its key, or a handle"
                                 : "so it needs a key for each of those, in order, or a handle";
  const bool can_be_missing = std::ranges::any_of(limit.per, &policy::Source::can_be_absent);
  return std::format("The limit {} is {}, {}.{}", limit.quoted_name, describe_counters(limit),
                     advice,
                     can_be_missing && limit.falls_back_on_address()
                         ? " A caller who sent none goes by IP address."
                         : "");
}

}  // namespace

const policy::Limit& find_limit(const policy::Snapshot& snapshot, std::string_view name) {
  std::vector<std::string_view> known;
  for (const policy::Limit* limit : snapshot.every_limit()) {
    if (limit->name == name) return *limit;
    if (known.size() < most_names_listed) known.push_back(limit->quoted_name);
  }
  if (known.size() <= snapshot.limits.size()) known.emplace_back("...");
  throw Rebuff(name.empty() ? 400 : 404,
               std::format("{} The limits are: {}.",
                           name.empty() ? "Name a limit, with ?limit=NAME."
                                        : std::format("No limit is called \"{}\".", name),
                           join(known, ", ")));
}

Lookup::Lookup(const telemetry::Metrics& metrics, const policy::Limit& limit, SteadyTime now)
    : snapshot_(metrics.snapshot()),
      limit_(limit),
      busiest_(metrics.top_keys(limit, &LimitCounts::busiest, now)),
      most_refused_(metrics.top_keys(limit, &LimitCounts::most_refused, now)) {}

// No error repeats a word, since it may be a secret.
std::vector<Counter> Lookup::meanings(std::span<const std::string> words) const {
  if (words.size() == 1) {
    if (const auto handle = Handle::parse(words[0])) return {counter_with(*handle)};
    if (words[0].empty() || (words[0] == "all" && limit_.per.empty())) words = {};
  }
  if (words.size() != limit_.per.size()) throw Rebuff(400, describe_keys_taken(limit_));
  std::vector<Counter> found;
  for (const Reading reading : {Reading::as_missing, Reading::literally}) {
    const auto spelled = read_key_words(snapshot_, limit_, words, reading);
    if (!spelled || (!found.empty() && found.back().claim.key == spelled->key)) continue;
    const Sighting* const seen = sighting_of(Handle::of(spelled->key));
    found.push_back(counter_of(seen != nullptr ? *seen : *spelled));
  }
  if (found.empty()) throw Rebuff(404, "That key is not known. " + describe_keys_taken(limit_));
  return found;
}

Counter Lookup::counter_with(Handle handle) const {
  if (const Sighting* const sighting = sighting_of(handle)) return counter_of(*sighting);
  const auto key = limit_.counters->find_key(handle.bits, Handle::mask);
  if (!key) {
    throw Rebuff(404, std::format("The limit {} has no counter {}. It has expired, or the handle "
                                  "comes from another node or from before a restart.",
                                  limit_.quoted_name, handle.text()));
  }
  return counter_of({.key = *key, .kind = Holder::Kind::secret});
}

Counter Lookup::counter_of(const Sighting& sighting) const {
  Holder holder{sighting.kind, snapshot_.clients.named(sighting.client), sighting.addresses};
  // A reload has taken the client off the list.
  if (holder.kind == Holder::Kind::client && holder.client == nullptr) {
    holder.kind = Holder::Kind::secret;
  }
  const std::optional<policy::Allowance> allowance = allowance_of(sighting);
  Counter counter{.key = key_word(limit_, holder, sighting.route, sighting.key),
                  .name = holder.label(sighting.key),
                  .knows_rate = allowance.has_value()};
  aim_at(sighting.key, counter.claim, snapshot_, limit_);
  set_rule(counter.claim, limit_, holder,
           allowance.value_or(limit_.allowance_for(nullptr, policy::anonymous_plan)));
  if (limit::is_overflow_key(sighting.key)) {
    counter.name = "several, past max_keys";
    counter.claim.privileged = true;
  } else if (!sighting.route.empty()) {
    counter.name = (limit_.per.size() == 1 ? "" : counter.name + " on ") + sighting.route;
  }
  return counter;
}

const Sighting* Lookup::sighting_of(Handle handle) const {
  for (const auto* sightings : {&busiest_, &most_refused_}) {
    const auto found = std::ranges::find(*sightings, handle,
                                         [](const Sighting& one) { return Handle::of(one.key); });
    if (found != sightings->end()) return &*found;
  }
  return nullptr;
}

// By today's config, for the client and the plan that the key last came with.
std::optional<policy::Allowance> Lookup::allowance_of(const Sighting& sighting) const {
  if (!limit_.varies_by_client) return limit_.allowance;
  const policy::Client* const payer = snapshot_.clients.named(sighting.payer);
  if (payer != nullptr && (!payer->plan.empty() || !snapshot_.clients.plan_from)) {
    return limit_.allowance_for(payer, payer->plan);
  }
  if (sighting.plan.empty()) return std::nullopt;
  return limit_.allowance_for(payer, sighting.plan);
}

}  // namespace penstock::admin
