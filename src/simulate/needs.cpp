#include "simulate/needs.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/text.hpp"

namespace penstock::simulate {
namespace {

using identity::KeySource;
using Field = Need::Field;

// A new kind of source gets a case in one of these two functions. Until then, no log has it.
Need need_of(const KeySource& source) {
  using enum KeySource::Kind;
  switch (source.kind) {
    case ip: return {"ip", Field::address};
    case header: return {source.text(), Field::header, to_lower(source.name)};
    case cookie: return {source.text(), Field::header, "cookie"};
    case query: return {source.text(), Field::query};
    // A client is found from other sources, which needs_of() adds.
    case client:
    case route:
    case path: return {source.text(), Field::always};
    case jwt:
    case body: break;
  }
  return {source.text(), Field::never};
}

Need need_of(const cost::CostSource& source) {
  const std::string text = "response " + source.text();
  switch (source.kind) {
    case cost::CostSource::Kind::header:
      return {text, Field::header, logs::Column::response_prefix + to_lower(source.name)};
    case cost::CostSource::Kind::json: break;
  }
  return {text, Field::never};
}

std::set<Need> needs_of(const admission::Policy& policy, const admission::LimitUse& use) {
  std::set<Need> needs;
  const auto add = [&](const auto& source) { needs.insert(need_of(source)); };
  std::ranges::for_each(use.limit->per, add);
  std::ranges::for_each(use.terms.when.patterns, add, &admission::Condition::Pattern::source);
  std::ranges::for_each(use.terms.cost.sources, add);
  if (policy.varies_by_client(*use.limit) || use.limit->is_per(KeySource::Kind::client)) {
    std::ranges::for_each(policy.identity.client_keys, add);
    if (policy.identity.plan_from) add(*policy.identity.plan_from);
  }
  if (use.terms.count_statuses) needs.insert({"status", Field::status});
  if (use.limit->shape.algorithm == limit::Algorithm::concurrency) {
    needs.insert({"duration", Field::duration});
  }
  return needs;
}

// Any one source of a client's key will do, unless the limit reads that source itself.
bool is_optional_client_key(const admission::Policy& policy, const admission::LimitUse& use,
                            const Need& need) {
  const auto is_need = [&](const KeySource& source) { return source.text() == need.text; };
  return std::ranges::any_of(policy.identity.client_keys, is_need) &&
         std::ranges::none_of(use.limit->per, is_need) &&
         std::ranges::none_of(use.terms.when.patterns, is_need,
                              &admission::Condition::Pattern::source);
}

}  // namespace

bool Need::is_in(const logs::LogSchema& schema) const {
  switch (field) {
    case Field::always: return true;
    case Field::header: return schema.has_header(column);
    case Field::address: return schema.has_address;
    case Field::query: return schema.has_query;
    case Field::status: return schema.has_status;
    case Field::duration: return schema.has_duration;
    case Field::never: break;
  }
  return false;
}

logs::LogSchema schema_for(const admission::Policy& policy) {
  logs::LogSchema schema;
  const auto want = [&](const std::string& name) {
    if (!name.empty() && schema.find(name) == nullptr) schema.columns.push_back({name});
  };
  want(to_lower(policy.identity.client_ip_header));
  // These two make a request a CORS preflight.
  want("origin");
  want("access-control-request-method");
  for (const KeySource& source : policy.identity.client_keys) want(need_of(source).column);
  for (const admission::Route& route : policy.routes) {
    for (const admission::LimitUse& use : route.limits) {
      for (const Need& need : needs_of(policy, use)) want(need.column);
    }
  }
  return schema;
}

bool identifies_clients(const admission::Policy& policy, const logs::LogSchema& schema) {
  const auto is_logged = [&](const KeySource& source) { return need_of(source).is_in(schema); };
  return std::ranges::any_of(policy.identity.client_keys, is_logged);
}

bool identifies_unknown_callers(const admission::Policy& policy, const logs::LogSchema& schema) {
  const auto field_of = [](const KeySource& source) { return need_of(source).field; };
  return identifies_clients(policy, schema) &&
         !std::ranges::contains(policy.identity.client_keys, Field::never, field_of);
}

UnmetNeeds find_unmet_needs(const admission::Policy& policy, const logs::LogSchema& schema) {
  const bool knows_clients = identifies_clients(policy, schema);
  std::map<const admission::Limit*, std::set<Need>> by_limit;
  for (const admission::Route& route : policy.routes) {
    for (const admission::LimitUse& use : route.limits) {
      for (const Need& need : needs_of(policy, use)) {
        if (knows_clients && is_optional_client_key(policy, use, need)) continue;
        if (!need.is_in(schema)) by_limit[use.limit].insert(need);
      }
    }
  }
  const auto lacks_of = [&](const admission::Limit& limit) { return by_limit[&limit]; };
  return policy.limits | std::views::transform(lacks_of) | std::ranges::to<UnmetNeeds>();
}

}  // namespace penstock::simulate
