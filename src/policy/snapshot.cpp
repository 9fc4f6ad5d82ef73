#include "policy/snapshot.hpp"

#include <algorithm>

#include "limit/registry.hpp"

namespace penstock::policy {
namespace {

constexpr limit::Units courtesy_per_minute = 6000;
constexpr std::size_t fewest_keys = 10'000;

std::size_t keys_fitting(std::size_t bytes, const limit::Counters& counters) {
  // Each table takes whole pages, and leaves the smaller blocks that it has outgrown with malloc.
  constexpr std::size_t slack_per_table = 6 * 1024;
  bytes -= std::min(bytes, counters.table_count() * slack_per_table);
  const std::size_t slot_size =
      sizeof(Digest) + sizeof(limit::Cell) * limit::width_of(counters.shape());
  return std::clamp(bytes / (slot_size * 3 / 2), fewest_keys, limit::Counters::default_max_keys);
}

}  // namespace

Snapshot::Snapshot()
    : courtesy_limit{.name = "built-in",
                     .quoted_name = R"("built-in")",
                     .shape = {.follows_clock = true, .period = std::chrono::minutes(1)},
                     .allowance = {courtesy_per_minute, courtesy_per_minute},
                     .per = {Source{Source::Kind::ip}},
                     .per_node = true,
                     .max_keys = 100'000} {}

std::vector<const Limit*> Snapshot::every_limit() const {
  std::vector<const Limit*> every;
  every.reserve(limits.size() + 1);
  for (const Limit& limit : limits) every.push_back(&limit);
  every.push_back(&courtesy_limit);
  return every;
}

bool Snapshot::trusts(const IpAddress& address) const {
  return std::ranges::any_of(trusted_proxies,
                             [&](const IpRange& range) { return range.contains(address); });
}

void Snapshot::bind(limit::Registry& registry, std::optional<std::size_t> memory) {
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
  bind_one(courtesy_limit);
  for (std::size_t index = 0; index < routes.size(); ++index) routes[index].position = index;
}

}  // namespace penstock::policy
