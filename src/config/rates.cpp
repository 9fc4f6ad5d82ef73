#include "config/limits.hpp"

#include <cctype>
#include <format>

#include "base/duration.hpp"
#include "base/text.hpp"

namespace penstock::config {
namespace {

using admission::Limit;
using limit::Allowance;

struct ParsedRate {
  limit::Units quota = 0;
  // Zero when there is none: for concurrency, and for `unlimited`.
  Duration period{};
  bool monthly = false;
};

std::optional<ParsedRate> parse_rate(std::string_view written) {
  std::string text = to_lower(written);
  if (const std::size_t per = text.find(" per "); per != std::string::npos) {
    text.replace(per, 5, "/");
  }
  const std::size_t slash = text.find('/');
  // To some a capital M is a month, and a minute would be far too generous.
  if (slash == std::string::npos || trim(written).ends_with('M')) return std::nullopt;
  std::string period(trim(std::string_view(text).substr(slash + 1)));
  if (period.empty() || std::isdigit(static_cast<unsigned char>(period.front())) == 0) {
    period.insert(0, "1");
  }
  // The count keeps its letter case: 1M is a million and 1m is not.
  const auto quota = parse_count(written.substr(0, slash));
  const auto length = parse_duration(period);
  if (!quota || *quota < 0 || *quota > limit::max_units || !length ||
      *length < std::chrono::milliseconds(1)) {
    return std::nullopt;
  }
  return ParsedRate{*quota, *length, period.contains("mo")};
}

std::optional<ParsedRate> read_rate(Value value, const Limit& limit) {
  if (value.is("unlimited")) return ParsedRate{limit::unlimited};
  if (limit.shape.algorithm == limit::Algorithm::concurrency) {
    return value.number(0, limit::max_units).transform([](auto max) { return ParsedRate{max}; });
  }
  const auto rate = parse_rate(value.is_text() ? value.text().value_or("") : "");
  if (!rate) return value.expected("a rate such as 5/s, 100/15min, 5000/day or unlimited");
  if (rate->monthly && rate->period != parse_duration("1month")) {
    value.error("a period of months must be one month; give a longer one in days");
    return std::nullopt;
  }
  return rate;
}

bool fits_period(Value value, const ParsedRate& rate, const Limit& limit) {
  if (rate.period == Duration() ||
      (rate.period == limit.shape.period && rate.monthly == limit.monthly)) {
    return true;
  }
  value.error(limit.shape.period == Duration()
                  ? "a limit that is unlimited for everyone has no period to give a rate in"
                  : std::format("all the rates of a limit need the same period, here /{}",
                                limit.period_text()));
  return false;
}

// The first rate with a period sets the limit's.
Allowance read_allowance(Value value, Limit& limit) {
  const auto rate = read_rate(value, limit);
  if (!rate) return {};
  if (limit.shape.period == Duration()) {
    limit.shape.period = rate->period;
    limit.monthly = rate->monthly;
  }
  fits_period(value, *rate, limit);
  return {rate->quota, rate->quota};
}

void set_burst(Value value, Allowance& allowance) {
  const auto burst = value.number(1, limit::max_units);
  if (burst && allowance.quota > 0 && !allowance.is_unlimited()) allowance.capacity = *burst;
}

void read_burst(Value burst, Limit& limit) {
  if (!burst.is_map()) {
    set_burst(burst, limit.allowance);
    for (auto& [plan, allowance] : limit.plans) set_burst(burst, allowance);
    return;
  }
  for (const auto& [name, key, value] : burst.entries()) {
    const auto plan = limit.plans.find(to_lower(name));
    if (plan == limit.plans.end()) {
      key.error(std::format("\"rate\" has no plan \"{}\"", name));
    } else {
      set_burst(value, plan->second);
    }
  }
}

}  // namespace

bool read_allowances(const Map& map, Limit& limit) {
  const Value rates = map["concurrency"] ? map["concurrency"] : map.require("rate");
  if (rates.is_map()) {
    if (rates.entries().empty()) rates.error("the map of plans is empty");
    for (const auto& [plan, key, value] : rates.entries()) {
      if (!limit.plans.emplace(to_lower(plan), read_allowance(value, limit)).second) {
        key.error("this plan is listed twice");
      }
    }
  } else if (rates) {
    limit.allowance = read_allowance(rates, limit);
  }
  read_burst(map["burst"], limit);

  // A plan from a token that the limit does not list gets the default rate, or else the anonymous.
  for (const std::string_view fallback : {identity::anonymous_plan, identity::default_plan}) {
    if (const auto plan = limit.plans.find(fallback); plan != limit.plans.end()) {
      limit.allowance = plan->second;
    }
  }
  return limit.plans.empty() || limit.plans.contains(identity::default_plan);
}

std::optional<Allowance> read_client_rate(Value value, const Limit& limit,
                                          const Allowance& planned) {
  const auto rate = read_rate(value, limit);
  if (!rate || !fits_period(value, *rate, limit)) return std::nullopt;
  const bool keeps_burst =
      planned.capacity != planned.quota && rate->quota > 0 && rate->quota != limit::unlimited;
  return Allowance{rate->quota, keeps_burst ? planned.capacity : rate->quota};
}

}  // namespace penstock::config
