#include "admin/counter_api.hpp"

#include <boost/json/value.hpp>
#include <format>
#include <numeric>

#include "admin/lookup.hpp"
#include "base/log.hpp"
#include "limit/counters.hpp"
#include "policy/describe.hpp"
#include "policy/usage.hpp"

namespace penstock::admin {
namespace {

namespace json = boost::json;
using limit::Claim;
using limit::Purpose;
using policy::Limit;
using telemetry::LimitCounts;
using telemetry::Sighting;

constexpr std::size_t keys_listed = 10;
constexpr std::size_t usual_limits_detailed = 100;
constexpr std::size_t most_limits_detailed = 500;

std::string only_parameter(const Visit& visit, std::string_view name) {
  const std::vector<std::string> values = visit.parameters(name);
  if (values.size() > 1) throw Rebuff(400, std::format("\"{}\" is given twice.", name));
  return values.empty() ? "" : values.front();
}

// The table was full, so the store answered for the counter that this key shares with others.
bool has_overflowed(const Counter& counter, const Claim& answer) {
  return answer.key != counter.claim.key;
}

void add_usage(json::object& entry, const Counter& counter, const Claim& answer) {
  policy::add_standing(entry, answer);
  entry["banned"] = answer.banned;
  if (has_overflowed(counter, answer)) entry["overflow"] = true;
  if (counter.knows_rate) return;
  entry.erase("limit");
  entry.erase("remaining");
}

void answer_usage(Visit& visit, const Counter& counter, const Claim& answer, bool is_sure) {
  if (!is_sure) return visit.rebuff(503, "The store that keeps this counter cannot be reached.");
  json::object usage{{"key", counter.key}, {"name", counter.name}};
  add_usage(usage, counter, answer);
  visit.answer(200, usage);
}

std::vector<Claim> claims_of(const std::vector<Counter>& counters) {
  std::vector<Claim> claims(counters.size());
  std::ranges::transform(counters, claims.begin(), &Counter::claim);
  return claims;
}

// The answer to /api/limits, with blanks for the usage that has yet to be read.
class LimitsReport {
 public:
  LimitsReport(std::shared_ptr<const telemetry::Metrics> metrics, SteadyTime now)
      : metrics_(std::move(metrics)), now_(now) {}

  void add(const Limit& limit, bool in_detail) {
    const auto& counts = metrics_->of(limit);
    const bool is_shared = metrics_->snapshot().shares(limit);
    json::object entry{{"name", limit.name},
                       {"description", describe_rates(limit) + ", " + describe_counters(limit)},
                       {"per", limit.per_text_as_written()},
                       {"dry_run", limit.dry_run},
                       {"shared", is_shared},
                       {"keys", limit.counters->size()},
                       {"admitted", counts.total(&LimitCounts::admitted)},
                       {"refused", counts.total(&LimitCounts::refused)},
                       {"would_refuse", limit.counters->tally().total(limit::Event::would_refuse)},
                       {"usage", nullptr},
                       {"busiest", json::array()},
                       {"most_refused", json::array()}};
    if (limit.per.empty() && (in_detail || !is_shared)) {
      leave_blank(entry["usage"].emplace_object(), Lookup(*metrics_, limit, now_).meanings({})[0]);
    } else if (in_detail) {
      const Lookup lookup(*metrics_, limit, now_);
      list_keys(lookup, lookup.busiest(), entry["busiest"].as_array());
      list_keys(lookup, lookup.most_refused(), entry["most_refused"].as_array());
    }
    limits_.push_back(std::move(entry));
  }

  const std::vector<Counter>& counters() const { return counters_; }

  json::object complete(std::span<const Claim> answers) {
    for (std::size_t index = 0; index < answers.size(); ++index) {
      add_usage(*blanks_[index], counters_[index], answers[index]);
    }
    json::object report;
    report["limits"] = std::move(limits_);
    return report;
  }

 private:
  static std::uint64_t count_in(const std::vector<Sighting>& sightings, const Digest& key) {
    const auto found = std::ranges::find(sightings, key, &Sighting::key);
    return found == sightings.end() ? 0 : found->count;
  }

  void list_keys(const Lookup& lookup, std::span<const Sighting> sightings, json::array& list) {
    sightings = sightings.first(std::min(sightings.size(), keys_listed));
    list.reserve(sightings.size());
    for (const Sighting& sighting : sightings) {
      const Counter counter = lookup.counter_of(sighting);
      const std::uint64_t refused = count_in(lookup.most_refused(), sighting.key);
      const std::uint64_t requests = std::max(count_in(lookup.busiest(), sighting.key), refused);
      json::object entry{{"key", counter.key},
                         {"name", counter.name},
                         {"requests", requests},
                         {"refused", refused}};
      leave_blank(list.emplace_back(std::move(entry)).as_object(), counter);
    }
  }

  // Moving a JSON container leaves its elements where they are, so the blank can be found again.
  void leave_blank(json::object& blank, const Counter& counter) {
    blanks_.push_back(&blank);
    counters_.push_back(counter);
  }

  std::shared_ptr<const telemetry::Metrics> metrics_;
  SteadyTime now_;
  json::array limits_;
  std::vector<json::object*> blanks_;
  std::vector<Counter> counters_;
};

// For each limit, whether it is one of the first `count`: those that refuse, and then those that
// had a request most recently.
std::vector<bool> find_liveliest(const telemetry::Metrics& metrics, std::size_t count,
                                 SteadyTime now) {
  std::vector<std::pair<bool, SteadyTime>> activity;
  for (const Limit* limit : metrics.snapshot().every_limit()) {
    auto& latest = activity.emplace_back(false, SteadyTime::min());
    metrics.of(*limit).for_each([&](const LimitCounts& counts) {
      const bool refuses = counts.last_refusal.load() > now - telemetry::TopKeys::period;
      latest = std::max(latest, {refuses, counts.last_request.load()});
    });
  }
  std::vector<std::size_t> positions(activity.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::sort(positions, [&](std::size_t one, std::size_t other) {
    return std::tie(activity[other], one) < std::tie(activity[one], other);
  });
  positions.resize(std::min(count, positions.size()));
  std::vector<bool> is_lively(activity.size());
  for (const std::size_t position : positions) is_lively[position] = true;
  return is_lively;
}

std::size_t limits_to_detail(const Visit& visit) {
  const std::string top = only_parameter(visit, "top");
  const auto count = top.empty() ? usual_limits_detailed : parse_number<std::size_t>(top);
  if (count && *count <= most_limits_detailed) return *count;
  throw Rebuff(400, std::format("\"top\" is a number from 0 to {}.", most_limits_detailed));
}

}  // namespace

void serve_usage(Visit& visit, const Scene& scene, Meter& meter, Purpose purpose) {
  const Limit& limit = find_limit(scene.snapshot(), only_parameter(visit, "limit"));
  const std::vector<Counter> meanings =
      Lookup(*scene.metrics, limit, visit.loop().now().steady).meanings(visit.parameters("key"));

  const auto on_read = [&visit, &meter, &limit, purpose, meanings, kept = scene.metrics](
                           std::span<const Claim> answers, bool is_sure) {
    const auto in_use = std::ranges::find_if(
        answers, [](const Claim& claim) { return claim.standing.used > 0 || claim.banned; });
    const std::size_t meant = in_use == answers.end() ? 0 : in_use - answers.begin();
    const Counter& counter = meanings[meant];
    if (purpose == Purpose::read || !is_sure) {
      return answer_usage(visit, counter, answers[meant], is_sure);
    }
    if (has_overflowed(counter, answers[meant])) {
      return visit.rebuff(409,
                          "The limit is full, so this key shares a counter with others. "
                          "Raise its max_keys to give the key one of its own.");
    }
    meter.ask(purpose, {counter.claim}, [&visit, &limit, counter, kept](auto after, bool is_done) {
      if (is_done) log::info("reset {} under limit {}", counter.name, limit.quoted_name);
      answer_usage(visit, counter, after.front(), is_done);
    });
  };
  meter.ask(Purpose::read, claims_of(meanings), on_read);
}

void serve_limits(Visit& visit, const Scene& scene, Meter& meter) {
  const policy::Snapshot& snapshot = scene.snapshot();
  const SteadyTime now = visit.loop().now().steady;
  const auto report = std::make_shared<LimitsReport>(scene.metrics, now);
  if (const std::string name = only_parameter(visit, "limit"); !name.empty()) {
    report->add(find_limit(snapshot, name), true);
  } else {
    const std::vector<bool> is_lively =
        find_liveliest(*scene.metrics, limits_to_detail(visit), now);
    for (const Limit& limit : snapshot.limits) report->add(limit, is_lively[limit.position]);
    // Of interest only once it is in somebody's way.
    const Limit& built_in = snapshot.courtesy_limit;
    if (scene.metrics->of(built_in).total(&LimitCounts::refused) > 0) report->add(built_in, true);
  }
  meter.ask(Purpose::read, claims_of(report->counters()),
            [&visit, report](auto answers, bool /*is_sure*/) {
              visit.answer(200, report->complete(answers));
            });
}

}  // namespace penstock::admin
