#include "admin/counter_api.hpp"

#include <boost/json/value.hpp>
#include <format>
#include <numeric>

#include "admin/lookup.hpp"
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
constexpr std::size_t usual_limits_detailed = 100;
constexpr std::size_t most_limits_detailed = 500;

std::string only_parameter(const AdminRequest& request, std::string_view name) {
  const std::vector<std::string> values = request.parameters(name);
  if (values.size() > 1) throw ApiError(400, std::format("\"{}\" is given twice.", name));
  return values.empty() ? "" : values.front();
}

void fill_usage(json::object& object, const NamedCounter& counter, const DecisionEntry& answer) {
  admission::add_usage(object, answer);
  object["banned"] = answer.result.banned;
  if (answer.has_overflowed()) object["overflow"] = true;
  if (counter.knows_rate) return;
  object.erase("limit");
  object.erase("remaining");
}

void answer_usage(AdminRequest& request, const NamedCounter& counter, const DecisionEntry& answer,
                  bool is_sure) {
  if (!is_sure)
    return request.send_error(503, "The store that keeps this counter cannot be reached.");
  json::object usage{{"key", counter.key}, {"name", counter.name}};
  fill_usage(usage, counter, answer);
  request.answer(200, usage);
}

std::vector<limit::CounterCheck> checks_of(const std::vector<NamedCounter>& counters) {
  return counters | std::views::transform(&NamedCounter::check) | std::ranges::to<std::vector>();
}

// The answer to /api/limits, with blanks for the usage that has yet to be read.
class LimitsReport {
 public:
  LimitsReport(std::shared_ptr<const telemetry::Metrics> metrics, SteadyTime now)
      : metrics_(std::move(metrics)), now_(now) {}

  void add(const Limit& limit, bool in_detail) {
    const auto& counts = metrics_->of(limit);
    const bool is_shared = metrics_->policy().shares(limit);
    json::object object{{"name", limit.name},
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
      leave_blank(object["usage"].emplace_object(), Lookup(*metrics_, limit, now_).meanings({})[0]);
    } else if (in_detail) {
      const Lookup lookup(*metrics_, limit, now_);
      list_keys(lookup, lookup.busiest(), object["busiest"].as_array());
      list_keys(lookup, lookup.most_refused(), object["most_refused"].as_array());
    }
    limits_.push_back(std::move(object));
  }

  const std::vector<NamedCounter>& counters() const { return counters_; }

  json::object complete(std::span<const DecisionEntry> answers) {
    for (std::size_t index = 0; index < answers.size(); ++index) {
      fill_usage(*blanks_[index], counters_[index], answers[index]);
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

  void list_keys(const Lookup& lookup, std::span<const RankedKey> ranked_keys, json::array& list) {
    ranked_keys = ranked_keys.first(std::min(ranked_keys.size(), keys_listed));
    list.reserve(ranked_keys.size());
    for (const RankedKey& ranked : ranked_keys) {
      const NamedCounter counter = lookup.counter_of(ranked);
      const std::uint64_t refused = count_in(lookup.most_refused(), ranked.key);
      const std::uint64_t requests = std::max(count_in(lookup.busiest(), ranked.key), refused);
      json::object object{{"key", counter.key},
                          {"name", counter.name},
                          {"requests", requests},
                          {"refused", refused}};
      leave_blank(list.emplace_back(std::move(object)).as_object(), counter);
    }
  }

  // Moving a JSON container leaves its elements where they are, so the blank can be found again.
  void leave_blank(json::object& blank, const NamedCounter& counter) {
    blanks_.push_back(&blank);
    counters_.push_back(counter);
  }

  std::shared_ptr<const telemetry::Metrics> metrics_;
  SteadyTime now_;
  json::array limits_;
  std::vector<json::object*> blanks_;
  std::vector<NamedCounter> counters_;
};

// For each limit, whether it is one of the first `count`: those that refuse, and then those that
// had a request most recently.
std::vector<bool> find_liveliest(const telemetry::Metrics& metrics, std::size_t count,
                                 SteadyTime now) {
  std::vector<std::pair<bool, SteadyTime>> activity;
  for (const Limit* limit : metrics.policy().every_limit()) {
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

std::size_t limits_to_detail(const AdminRequest& request) {
  const std::string top = only_parameter(request, "top");
  const auto count = top.empty() ? usual_limits_detailed : parse_number<std::size_t>(top);
  if (count && *count <= most_limits_detailed) return *count;
  throw ApiError(400, std::format("\"top\" is a number from 0 to {}.", most_limits_detailed));
}

}  // namespace

void serve_usage(AdminRequest& request, const GatewayView& view, StoreClient& store,
                 Purpose purpose) {
  const Limit& limit = find_limit(view.policy(), only_parameter(request, "limit"));
  const std::vector<NamedCounter> meanings =
      Lookup(*view.metrics, limit, request.loop().now().steady).meanings(request.parameters("key"));

  const auto on_read = [&request, &store, &limit, purpose, meanings, kept = view.metrics](
                           std::span<const DecisionEntry> answers, bool is_sure) {
    const auto in_use = std::ranges::find_if(answers, [](const DecisionEntry& entry) {
      return entry.result.usage.used > 0 || entry.result.banned;
    });
    const std::size_t meant = in_use == answers.end() ? 0 : in_use - answers.begin();
    const NamedCounter& counter = meanings[meant];
    if (purpose == Purpose::read || !is_sure) {
      return answer_usage(request, counter, answers[meant], is_sure);
    }
    if (answers[meant].has_overflowed()) {
      return request.send_error(409,
                                "The limit is full, so this key shares a counter with others. "
                                "Raise its max_keys to give the key one of its own.");
    }
    store.ask(purpose, {&counter.check, 1},
              [&request, &limit, counter, kept](auto after, bool is_done) {
                if (is_done) log::info("reset {} under limit {}", counter.name, limit.quoted_name);
                answer_usage(request, counter, after.front(), is_done);
              });
  };
  store.ask(Purpose::read, checks_of(meanings), on_read);
}

void serve_limits(AdminRequest& request, const GatewayView& view, StoreClient& store) {
  const admission::Policy& policy = view.policy();
  const SteadyTime now = request.loop().now().steady;
  const auto report = std::make_shared<LimitsReport>(view.metrics, now);
  if (const std::string name = only_parameter(request, "limit"); !name.empty()) {
    report->add(find_limit(policy, name), true);
  } else {
    const std::vector<bool> is_lively =
        find_liveliest(*view.metrics, limits_to_detail(request), now);
    for (const Limit& limit : policy.limits) report->add(limit, is_lively[limit.position]);
    // Of interest only once it is in somebody's way.
    const Limit& built_in = policy.built_in_limit;
    if (view.metrics->of(built_in).total(&LimitCounts::refused) > 0) report->add(built_in, true);
  }
  store.ask(Purpose::read, checks_of(report->counters()),
            [&request, report](auto answers, bool /*is_sure*/) {
              request.answer(200, report->complete(answers));
            });
}

}  // namespace penstock::admin
