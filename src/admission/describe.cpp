#include "admission/describe.hpp"

#include <algorithm>
#include <format>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "limit/calendar.hpp"

namespace penstock::admission {
namespace {

using limit::Algorithm;

std::string describe_period(const Limit& limit) {
  const std::string text = limit.monthly ? "month" : long_text(limit.shape.period);
  return text.substr(text.starts_with("1 ") ? 2 : 0);
}

std::string describe_algorithm(const Limit& limit, const limit::Calendar* own_calendar) {
  if (limit.shape.algorithm == Algorithm::token_bucket) return "token bucket";
  if (limit.shape.algorithm == Algorithm::sliding_window) {
    return std::format("sliding window in {} slices", limit.shape.cells);
  }
  if (!limit.shape.follows_clock) return "fixed window from the first request";
  if (limit.calendar == nullptr) return "fixed window on the clock";
  const limit::Calendar& calendar = own_calendar != nullptr ? *own_calendar : *limit.calendar;
  using enum limit::Calendar::Unit;
  return std::format("fixed window from midnight{} in {}",
                     calendar.unit() == day    ? ""
                     : calendar.unit() == week ? " on Monday"
                                               : std::format(" on day {}", calendar.reset_day()),
                     calendar.zone_name());
}

std::string describe_statuses(const Statuses& statuses) {
  std::vector<std::string> names;
  for (std::size_t first = 100; first < statuses.size(); first += 100) {
    std::vector<std::string> members;
    for (std::size_t status = first; status < first + 100; ++status) {
      if (statuses[status]) members.push_back(std::to_string(status));
    }
    if (members.size() == 100) members = {std::format("{}xx", first / 100)};
    names.insert(names.end(), members.begin(), members.end());
  }
  return std::format("only {} responses count", join(names, ", "));
}

void describe_terms(const Terms& terms, std::vector<std::string>& clauses) {
  if (!terms.when.methods.names.empty()) clauses.push_back("only " + terms.when.methods.text());
  for (const auto& [source, glob] : terms.when.patterns) {
    clauses.push_back(std::format("only when the {} matches {}", source.describe(), glob));
  }
  if (terms.cost.is_reservation()) {
    clauses.push_back(std::format(
        "reserves {} and settles on the response's {}", terms.cost.units,
        join(terms.cost.sources | std::views::transform(&cost::CostSource::text), " + ")));
  } else if (terms.cost.units != 1) {
    clauses.push_back(std::format("a request costs {}", terms.cost.units));
  }
  if (terms.count_statuses) clauses.push_back(describe_statuses(*terms.count_statuses));
}

// "10 (free), 200 (pro)", or just "10" for a limit with no plans.
std::string describe_each_plan(const Limit& limit, const auto& describe_allowance) {
  if (limit.plans.empty()) return describe_allowance(limit.allowance);
  const auto describe_plan = [&](const auto& plan) {
    return std::format("{} ({})", describe_allowance(plan.second), plan.first);
  };
  return join(limit.plans | std::views::transform(describe_plan), ", ");
}

const char* describe_missing(Missing missing) {
  switch (missing) {
    case Missing::ip: return "without the key, counted by IP address";
    case Missing::shared: return "without the key, counted together";
    case Missing::skip: return "without the key, not counted";
    case Missing::reject: break;
  }
  return "without the key, 401";
}

}  // namespace

std::string describe(const Limit& limit, const limit::Allowance& allowance) {
  if (allowance.is_unlimited()) return "unlimited";
  if (limit.shape.algorithm == Algorithm::concurrency) {
    return std::format("{} at a time", allowance.quota);
  }
  return std::format("{} per {}", allowance.quota, describe_period(limit));
}

std::string describe_rates(const Limit& limit) {
  return describe_each_plan(limit,
                            [&](const auto& allowance) { return describe(limit, allowance); });
}

std::string describe_counters(const Limit& limit) {
  if (limit.per.empty()) return "shared by all callers";
  std::vector<std::string> parts(limit.per.size());
  for (const identity::KeySource& source : limit.per)
    parts[source.written_index] = source.describe();
  return std::format("for each {}", join(parts, " and "));
}

std::vector<std::string> describe_details(const Limit& limit, const Terms& terms,
                                          const limit::Calendar* calendar) {
  std::vector<std::string> clauses;
  if (limit.dry_run) clauses.emplace_back("dry run, which refuses nothing");
  if (limit.shape.algorithm != Algorithm::concurrency) {
    clauses.push_back(describe_algorithm(limit, calendar));
  }
  describe_terms(terms, clauses);
  if (limit.plans.empty() && terms.cost.units > limit.allowance.capacity) {
    clauses.emplace_back("the cost is above the limit, so no request fits");
  }
  if (limit.jitter > Duration()) clauses.push_back("jitter of " + long_text(limit.jitter));
  if (limit.max_wait > Duration()) clauses.push_back("waits up to " + long_text(limit.max_wait));
  if (limit.ban > Duration()) clauses.push_back("bans for " + long_text(limit.ban));
  if (std::ranges::any_of(limit.per, &identity::KeySource::can_be_absent)) {
    clauses.emplace_back(describe_missing(limit.missing));
  }
  return clauses;
}

std::string describe_worst_burst(const Limit& limit) {
  const bool is_fixed = limit.shape.algorithm == Algorithm::fixed_window;
  const auto burst_of = [&](const limit::Allowance& allowance) -> std::string {
    if (allowance.is_unlimited()) return "any number";
    if (!is_fixed || allowance.capacity == 0) return std::to_string(allowance.capacity);
    // The request that opened the window used one unit, a whole period earlier.
    return std::to_string(2 * allowance.capacity - (limit.shape.follows_clock ? 0 : 1));
  };
  return describe_each_plan(limit, burst_of) + (is_fixed ? " across a window's edge" : " at once");
}

}  // namespace penstock::admission
