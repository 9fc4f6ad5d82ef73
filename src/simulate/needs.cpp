#include "simulate/needs.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"
#include "logs/line_fields.hpp"

namespace penstock::simulate {
namespace {

// The parts of a request or its response that a limit reads, as `per` and `from` spell them, with
// "method", "status" and "duration". Without them, it cannot be told what the limit would do.
std::vector<std::string> data_needed(const admission::Policy& policy,
                                     const admission::LimitUse& use) {
  using Kind = identity::KeySource::Kind;
  std::vector<std::string> needed;
  const auto add = [&](const identity::KeySource& source) {
    if (source.kind == Kind::route || source.kind == Kind::client) return;
    needed.push_back(source.kind == Kind::ip ? "ip" : source.text());
  };
  std::ranges::for_each(use.limit->per, add);
  if (policy.varies_by_client(*use.limit) || use.limit->is_per(Kind::client)) {
    std::ranges::for_each(policy.identity.client_keys, add);
    if (policy.identity.plan_from) add(*policy.identity.plan_from);
  }
  for (const admission::Condition::Pattern& pattern : use.terms.when.patterns) add(pattern.source);
  if (!use.terms.when.methods.names.empty()) needed.emplace_back("method");
  if (use.terms.count_statuses) needed.emplace_back("status");
  if (use.limit->shape.algorithm == limit::Algorithm::concurrency) needed.emplace_back("duration");
  for (const auto& source : use.terms.cost.sources) needed.push_back("response " + source.text());
  std::ranges::sort(needed);
  needed.erase(std::ranges::unique(needed).begin(), needed.end());
  return needed;
}

// Empty if what is needed is in no header.
std::string column_for(std::string_view need) {
  const std::string_view kind = take_until(need, ':');
  if (kind == "header") return to_lower(need);
  if (kind == "response header") return logs::Column::response_mark + to_lower(need);
  return kind == "cookie" ? "cookie" : "";
}

// Any one of the places where a client's key may be will do, unless the limit reads it itself.
bool is_spare_client_key(const admission::Policy& policy, const admission::LimitUse& use,
                         const std::string& need) {
  const auto is_need = [&](const identity::KeySource& source) { return source.text() == need; };
  return std::ranges::any_of(policy.identity.client_keys, is_need) &&
         std::ranges::none_of(use.limit->per, is_need) &&
         std::ranges::none_of(use.terms.when.patterns, is_need,
                              &admission::Condition::Pattern::source);
}

}  // namespace

logs::Contents wanted_by(const admission::Policy& policy) {
  logs::Contents contents;
  const auto want = [&](const std::string& name) {
    if (!name.empty() && logs::find_column(contents, name) == nullptr)
      contents.columns.push_back({name});
  };
  want(to_lower(policy.identity.client_ip_header));
  // These two make a request a CORS preflight.
  want("origin");
  want("access-control-request-method");
  for (const identity::KeySource& source : policy.identity.client_keys)
    want(column_for(source.text()));
  for (const admission::Route& route : policy.routes) {
    for (const admission::LimitUse& use : route.limits) {
      for (const std::string& need : data_needed(policy, use)) want(column_for(need));
    }
  }
  return contents;
}

bool records(const logs::Contents& contents, std::string_view need) {
  if (const std::string name = column_for(need); !name.empty()) {
    const auto column = std::ranges::find(contents.columns, name, &logs::Column::name);
    return column != contents.columns.end() && column->is_logged;
  }
  if (need == "ip") return contents.has_address;
  if (need == "status") return contents.has_status;
  if (need == "duration") return contents.has_duration;
  if (need.starts_with("query:")) return contents.has_query;
  // That leaves bodies and tokens, which logs do not keep.
  return need == "method" || need.starts_with("path:");
}

bool tells_clients(const admission::Policy& policy, const logs::Contents& contents) {
  return std::ranges::any_of(policy.identity.client_keys, [&](const identity::KeySource& source) {
    return records(contents, source.kind == identity::KeySource::Kind::ip ? "ip" : source.text());
  });
}

bool tells_strangers(const admission::Policy& policy, const logs::Contents& contents) {
  const auto is_never_logged = [](const identity::KeySource& source) {
    return source.kind == identity::KeySource::Kind::body ||
           source.kind == identity::KeySource::Kind::jwt;
  };
  return tells_clients(policy, contents) &&
         std::ranges::none_of(policy.identity.client_keys, is_never_logged);
}

std::vector<std::vector<std::string>> find_lacks(const admission::Policy& policy,
                                                 const logs::Contents& contents) {
  const bool knows_clients = tells_clients(policy, contents);
  std::map<const admission::Limit*, std::set<std::string>> by_limit;
  for (const admission::Route& route : policy.routes) {
    for (const admission::LimitUse& use : route.limits) {
      for (const std::string& need : data_needed(policy, use)) {
        if (records(contents, need)) continue;
        if (knows_clients && is_spare_client_key(policy, use, need)) continue;
        by_limit[use.limit].insert(need);
      }
    }
  }
  std::vector<std::vector<std::string>> lacks;
  lacks.reserve(policy.limits.size());
  for (const admission::Limit& limit : policy.limits) {
    lacks.emplace_back(by_limit[&limit].begin(), by_limit[&limit].end());
  }
  return lacks;
}

}  // namespace penstock::simulate
