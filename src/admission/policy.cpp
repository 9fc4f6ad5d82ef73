#include "admission/policy.hpp"

#include <algorithm>

#include "limit/registry.hpp"

namespace penstock::admission {
namespace {

constexpr limit::Units built_in_per_minute = 6000;
constexpr std::size_t min_keys = 10'000;

std::size_t keys_fitting(std::size_t bytes, const limit::Counters& counters) {
  // Each table takes whole pages, and leaves the smaller blocks that it has outgrown with malloc.
  constexpr std::size_t slack_per_table = 6 * 1024;
  bytes -= std::min(bytes, counters.table_count() * slack_per_table);
  const std::size_t slot_size =
      sizeof(Digest) + sizeof(limit::Cell) * limit::width_of(counters.shape());
  return std::clamp(bytes / (slot_size * 3 / 2), min_keys, limit::Counters::default_max_keys);
}

}  // namespace

Policy::Policy()
    : built_in_limit{.name = "built-in",
                     .quoted_name = R"("built-in")",
                     .shape = {.follows_clock = true, .period = std::chrono::minutes(1)},
                     .allowance = {built_in_per_minute, built_in_per_minute},
                     .per = {identity::KeySource{identity::KeySource::Kind::ip}},
                     .per_node = true,
                     .max_keys = 100'000} {}

std::vector<const Limit*> Policy::every_limit() const {
  std::vector<const Limit*> every;
  every.reserve(limits.size() + 1);
  for (const Limit& limit : limits) every.push_back(&limit);
  every.push_back(&built_in_limit);
  return every;
}

void Policy::bind(limit::Registry& registry, std::optional<std::size_t> memory) {
  const std::size_t keyed =
      std::ranges::count_if(limits, [](const Limit& limit) { return !limit.per.empty(); });
  std::size_t position = 0;
  const auto bind_one = [&](Limit& limit) {
    limit.position = position++;
    limit.counters = registry.open(limit.identity(), limit.shape);
    limit.counters->set_max_keys(limit.max_keys.value_or(
        memory ? keys_fitting(*memory / std::max<std::size_t>(keyed, 1), *limit.counters)
               : limit::Counters::default_max_keys));
  };
  for (Limit& limit : limits) bind_one(limit);
  bind_one(built_in_limit);
  for (std::size_t index = 0; index < routes.size(); ++index) routes[index].position = index;
}

identity::KeyMask Policy::make_key_mask() const {
  identity::KeyMask mask(identity, built_in_limit.counters->digester());
  for (const Limit& limit : limits) {
    for (const identity::KeySource& source : limit.per) mask.add_source(source);
  }
  const identity::KeySource& token = identity.jwt_from;
  if (identity.jwt && token.kind != identity::KeySource::Kind::header) mask.add_source(token);
  for (const Route& route : routes) mask.add_route(route.match);
  return mask;
}

}  // namespace penstock::admission
