#include <boost/json/value.hpp>
#include <format>
#include <set>

#include "admin/counter_finder.hpp"
#include "admin/handlers.hpp"
#include "admission/describe.hpp"
#include "admission/replies.hpp"
#include "base/log.hpp"
#include "limit/counters.hpp"

namespace penstock::admin {
namespace {

namespace json = boost::json;
using admission::Limit;
using admission::NamedCounter;
using limit::DecisionEntry;
using limit::Purpose;
using telemetry::LimitCounts;
using telemetry::RankedKey;

constexpr std::size_t keys_listed = 10;
constexpr std::size_t default_limits_detailed = 100;
constexpr std::size_t max_limits_detailed = 500;

std::string only_parameter(const AdminRequest& request, std::string_view name) {
  const std::vector<std::string> values = request.parameters(name);
  if (values.size() > 1) throw ApiError(400, std::format("\"{}\" is given twice.", name));
  return values.empty() ? "" : values.front();
}

void fill_usage(json::object& object, const NamedCounter& counter, const DecisionEntry& entry) {
  admission::add_usage(object, entry);
  object["banned"] = entry.result.banned;
  if (entry.has_overflowed()) object["overflow"] = true;
  if (counter.knows_rate) return;
  object.erase("limit");
  object.erase("remaining");
}

void send_usage(AdminRequest& request, const NamedCounter& counter, const DecisionEntry& entry,
                bool is_authoritative) {
  if (!is_authoritative)
    return request.send_error(503, "The store that keeps this counter cannot be reached.");
  json::object usage{{"key", counter.key}, {"name", counter.name}};
  fill_usage(usage, counter, entry);
  request.answer(200, usage);
}

std::vector<limit::CounterCheck> checks_of(const std::vector<NamedCounter>& counters) {
  return counters | std::views::transform(&NamedCounter::check) | std::ranges::to<std::vector>();
}

// The answer to /api/limits, with placeholders for the usage that has yet to be read.
class LimitsReport {
 public:
  LimitsReport(std::shared_ptr<const telemetry::Metrics> metrics, SteadyTime now)
      : metrics_(std::move(metrics)), now_(now) {}

  void add(const Limit& limit, bool in_detail) {
    const auto& counts = metrics_->of(limit);
    const bool is_shared = metrics_->policy().shares(limit);
    json::object object{
        {"name", limit.name},
        {"description", describe_rates(limit) + ", " + describe_counters(limit)},
        {"per", limit.per_text_as_written()},
        {"dry_run", limit.dry_run},
        {"shared", is_shared},
        {"keys", limit.counters->size()},
        {"admitted", counts.total(&LimitCounts::admitted)},
        {"refused", counts.total(&LimitCounts::refused)},
        {"would_refuse", limit.counters->events().total(limit::Event::would_refuse)},
        {"usage", nullptr},
        {"busiest", json::array()},
        {"most_refused", json::array()}};
    if (limit.per.empty() && (in_detail || !is_shared)) {
      add_placeholder(object["usage"].emplace_object(),
                      CounterFinder(*metrics_, limit, now_).candidates({})[0]);
    } else if (in_detail) {
      const CounterFinder finder(*metrics_, limit, now_);
      list_keys(finder, finder.busiest(), object["busiest"].as_array());
      list_keys(finder, finder.most_refused(), object["most_refused"].as_array());
    }
    limits_.push_back(std::move(object));
  }

  const std::vector<NamedCounter>& counters() const { return counters_; }

  json::object complete(std::span<const DecisionEntry> entries) {
    for (const auto& [placeholder, counter, entry] :
         std::views::zip(placeholders_, counters_, entries)) {
      fill_usage(*placeholder, counter, entry);
    }
    json::object report;
    report["limits"] = std::move(limits_);
    return report;
  }

 private:
  static std::uint64_t count_in(const std::vector<RankedKey>& ranked_keys, const Digest& key) {
    const auto found = std::ranges::find(ranked_keys, key, &RankedKey::key);
    return found == ranked_keys.end() ? 0 : found->count;
  }

  void list_keys(const CounterFinder& finder, std::span<const RankedKey> ranked_keys,
                 json::array& list) {
    list.reserve(std::min(ranked_keys.size(), keys_listed));
    for (const RankedKey& ranked : ranked_keys | std::views::take(keys_listed)) {
      const NamedCounter counter = finder.counter_of(ranked);
      const std::uint64_t refused = count_in(finder.most_refused(), ranked.key);
      const std::uint64_t requests = std::max(count_in(finder.busiest(), ranked.key), refused);
      json::object object{{"key", counter.key},
                          {"name", counter.name},
                          {"requests", requests},
                          {"refused", refused}};
      add_placeholder(list.emplace_back(std::move(object)).as_object(), counter);
    }
  }

  // Moving a JSON container leaves its elements where they are, so the pointer stays valid.
  void add_placeholder(json::object& placeholder, const NamedCounter& counter) {
    placeholders_.push_back(&placeholder);
    counters_.push_back(counter);
  }

  std::shared_ptr<const telemetry::Metrics> metrics_;
  SteadyTime now_;
  json::array limits_;
  std::vector<json::object*> placeholders_;
  std::vector<NamedCounter> counters_;
};

// The first `count` limits: those that are refusing, and then those with the most recent request.
std::set<const Limit*> find_most_active(const telemetry::Metrics& metrics, std::size_t count,
                                        SteadyTime now) {
  using Activity = std::pair<bool, SteadyTime>;
  std::vector<std::pair<const Limit*, Activity>> limits;
  for (const Limit* limit : metrics.policy().every_limit()) {
    Activity latest{false, SteadyTime::min()};
    metrics.of(*limit).for_each([&](const LimitCounts& counts) {
      const bool refuses = counts.last_refusal.load() > now - telemetry::TopKeys::period;
      latest = std::max(latest, {refuses, counts.last_request.load()});
    });
    limits.emplace_back(limit, latest);
  }
  std::ranges::stable_sort(limits, std::greater(), [](const auto& one) { return one.second; });
  return {std::from_range, limits | std::views::keys | std::views::take(count)};
}

std::size_t limits_to_detail(const AdminRequest& request) {
  const std::string top = only_parameter(request, "top");
  const auto count = top.empty() ? default_limits_detailed : parse_number<std::size_t>(top);
  if (count && *count <= max_limits_detailed) return *count;
  throw ApiError(400, std::format("\"top\" is a number from 0 to {}.", max_limits_detailed));
}

}  // namespace

void serve_usage(AdminRequest& request, const GatewayView& view, StoreClient& store,
                 Purpose purpose) {
  const Limit& limit = find_limit(view.policy(), only_parameter(request, "limit"));
  const std::vector<NamedCounter> candidates =
      CounterFinder(*view.metrics, limit, request.loop().now().steady)
          .candidates(request.parameters("key"));

  const auto on_read = [&request, &store, &limit, purpose, candidates, keep_alive = view.metrics](
                           std::span<const DecisionEntry> entries, bool is_authoritative) {
    const auto in_use = std::ranges::find_if(entries, [](const DecisionEntry& entry) {
      return entry.result.usage.used > 0 || entry.result.banned;
    });
    const std::size_t chosen = in_use == entries.end() ? 0 : in_use - entries.begin();
    const NamedCounter& counter = candidates[chosen];
    if (purpose == Purpose::read || !is_authoritative) {
      return send_usage(request, counter, entries[chosen], is_authoritative);
    }
    if (entries[chosen].has_overflowed()) {
      return request.send_error(409,
                                "The limit is full, so this key shares a counter with others. "
                                "Raise its max_keys to give the key one of its own.");
    }
    store.ask(purpose, {&counter.check, 1},
              [&request, &limit, counter, keep_alive](auto after, bool is_done) {
                if (is_done) log::info("reset {} under limit {}", counter.name, limit.quoted_name);
                send_usage(request, counter, after.front(), is_done);
              });
  };
  store.ask(Purpose::read, checks_of(candidates), on_read);
}

void serve_limits(AdminRequest& request, const GatewayView& view, StoreClient& store) {
  const admission::Policy& policy = view.policy();
  const SteadyTime now = request.loop().now().steady;
  const auto report = std::make_shared<LimitsReport>(view.metrics, now);
  if (const std::string name = only_parameter(request, "limit"); !name.empty()) {
    report->add(find_limit(policy, name), true);
  } else {
    const auto detailed = find_most_active(*view.metrics, limits_to_detail(request), now);
    for (const Limit& limit : policy.limits) report->add(limit, detailed.contains(&limit));
    // Listed only once it has refused a request.
    const Limit& built_in = policy.built_in_limit;
    if (view.metrics->of(built_in).total(&LimitCounts::refused) > 0) report->add(built_in, true);
  }
  store.ask(Purpose::read, checks_of(report->counters()),
            [&request, report](auto entries, bool /*is_authoritative*/) {
              request.answer(200, report->complete(entries));
            });
}

}  // namespace penstock::admin
