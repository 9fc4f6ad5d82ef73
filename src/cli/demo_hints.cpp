#include "cli/commands.hpp"

#include <algorithm>
#include <format>

#include "admission/describe.hpp"

namespace penstock::cli {
namespace {

using identity::KeySource;

constexpr std::size_t max_hints = 4;
// A limit that takes more requests than this to reach makes a poor demonstration.
constexpr limit::Units max_requests = 100;

std::string shell_quote(std::string_view text) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:/._-";
  if (text.find_first_not_of(plain) == std::string_view::npos) return std::string(text);
  std::string word = "'";
  for (const char character : text) word += character == '\'' ? "'\\''" : std::string(1, character);
  return word + "'";
}

// The arguments that make curl send a request which the route matches, with the limit's key.
std::string curl_arguments(const admission::Route& route, const admission::Limit* limit,
                           std::string_view base_url, std::string_view repetition) {
  std::string options;
  const auto add = [&](std::string_view option, const std::string& value) {
    options += std::format("{} {} ", option, shell_quote(value));
  };
  const routing::RouteMatch& match = route.match;
  if (!match.methods.contains("GET")) add("-X", match.methods.names.front());
  if (!match.host.empty()) {
    add("-H",
        "Host: " + (match.host.starts_with('*') ? "demo" + match.host.substr(1) : match.host));
  }
  std::string url = std::string(base_url) + route.path;
  std::erase_if(url, [](char character) { return character == '{' || character == '}'; });
  std::string query(repetition);
  for (const KeySource& source : limit == nullptr ? std::vector<KeySource>() : limit->per) {
    if (source.kind == KeySource::Kind::header) add("-H", source.name + ": alice");
    if (source.kind == KeySource::Kind::cookie) add("-b", source.name + "=alice");
    if (source.kind == KeySource::Kind::query) query += "&" + source.name + "=alice";
  }
  return options + shell_quote(query.empty() ? url : url + "?" + query);
}

// How many requests from an anonymous caller are sure to run into the limit, if that can be told.
std::optional<limit::Units> requests_to_reach(const admission::LimitUse& use) {
  const admission::Limit& limit = *use.limit;
  const admission::Terms& terms = use.terms;
  if (limit.dry_run || limit.max_wait > Duration() || terms.count_statuses ||
      limit.shape.period < std::chrono::seconds(1) || !terms.when.methods.names.empty() ||
      !terms.when.patterns.empty() || terms.cost.units == 0) {
    return std::nullopt;
  }
  const limit::Units fit =
      limit.allowance_for(nullptr, identity::anonymous_plan).capacity / terms.cost.units;
  // An anonymous caller is rejected before any limit can be shown.
  if (fit == 0 ||
      (limit.missing == admission::Missing::reject && limit.is_per(KeySource::Kind::client))) {
    return std::nullopt;
  }
  // A short window may well end while they are being sent.
  const limit::Units count = fit * (limit.shape.period < std::chrono::minutes(1) ? 2 : 1) + 2;
  return count <= max_requests ? std::optional(count) : std::nullopt;
}

}  // namespace

std::string demo_hints(const admission::Policy& policy, std::string_view base_url) {
  std::string text;
  std::size_t hints = 0;
  for (const admission::Route& route : policy.routes) {
    if (policy.identity.reject_unknown && !route.is_public) continue;
    const admission::Limit* tightest = nullptr;
    limit::Units fewest = max_requests + 1;
    for (const admission::LimitUse& use : route.limits) {
      const limit::Units count = requests_to_reach(use).value_or(fewest);
      if (count < fewest) std::tie(tightest, fewest) = std::pair(use.limit, count);
    }
    if (tightest == nullptr || ++hints > max_hints) continue;
    text +=
        std::format("# {}: {}, {}\ncurl -s -o /dev/null -w '%{{http_code}}\\n' {}\n\n", route.name,
                    describe(*tightest, tightest->allowance_for(nullptr, identity::anonymous_plan)),
                    describe_counters(*tightest),
                    curl_arguments(route, tightest, base_url, std::format("n=[1-{}]", fewest)));
  }
  const auto limited = std::ranges::find_if(
      policy.routes, [](const admission::Route& route) { return !route.limits.empty(); });
  const admission::Route& shown = limited == policy.routes.end() ? policy.routes.front() : *limited;
  return text + std::format("# One whole response, with its headers\ncurl -i {}\n",
                            curl_arguments(shown, nullptr, base_url, ""));
}

}  // namespace penstock::cli
