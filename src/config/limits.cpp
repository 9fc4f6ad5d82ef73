#include "config/limits.hpp"

#include <algorithm>

#include <cctype>
#include <format>
#include <ranges>

#include "config/common.hpp"

namespace penstock::config {
namespace {

using admission::Limit;
using identity::KeySource;
using limit::Algorithm;
using limit::Calendar;

constexpr std::size_t max_limits_per_route = 64;

// Only printable ASCII is allowed in a structured field, so the rest is percent-encoded.
// Boost.URL would also encode %, and so change the names that callers see.
std::string quote_name(std::string_view name) {
  std::string text = "\"";
  for (const char character : name) {
    const auto code = static_cast<unsigned char>(character);
    if (character == '"' || character == '\\') text += '\\';
    text += code < 0x20 || code > 0x7e ? std::format("%{:02X}", code) : std::string(1, character);
  }
  return text + '"';
}

// The manual gives these settings' default as `off`.
void read_optional_duration(Value value, Duration& duration) {
  if (!value.is_off()) value.duration({}).into(duration);
}

// Anything that begins like a rate is read as one, so that its error says what a rate looks like.
bool looks_like_rate(Value value) {
  const auto first = static_cast<unsigned char>(value.text().value_or("0").front());
  return std::isdigit(first) != 0 || first == '-' || value.is("unlimited");
}

void read_algorithm(const Map& map, Limit& limit) {
  limit::Shape& shape = limit.shape;
  map["algorithm"].choice({"fixed-window", "sliding-window", "token-bucket"}).into(shape.algorithm);
  if (map["concurrency"]) {
    shape.algorithm = Algorithm::concurrency;
    for (const char* key : {"rate", "algorithm", "ban"}) {
      map.forbid(key, "does not go with \"concurrency\"");
    }
  }
  if (shape.algorithm == Algorithm::fixed_window) {
    shape.follows_clock = map["align"].choice({"clock", "first-request"}).value_or(0) == 0;
  } else {
    for (const char* key : {"align", "jitter"})
      map.forbid(key, "is for the fixed-window algorithm");
  }
  if (shape.algorithm == Algorithm::sliding_window) {
    shape.cells = limit::default_cells;
    map["cells"].number(1, limit::max_cells).into(shape.cells);
  } else {
    map.forbid("cells", "is for the sliding-window algorithm");
  }
  if (shape.algorithm != Algorithm::token_bucket) {
    map.forbid("burst", "is for the token-bucket algorithm");
  }
}

std::optional<Calendar::Unit> calendar_unit(const Limit& limit) {
  if (!limit.shape.follows_clock) return std::nullopt;
  if (limit.monthly) return Calendar::Unit::month;
  if (limit.shape.period == std::chrono::weeks(1)) return Calendar::Unit::week;
  if (limit.shape.period == std::chrono::days(1)) return Calendar::Unit::day;
  return std::nullopt;
}

bool is_unlimited_for_all(const Limit& limit) {
  return limit.shape.algorithm != Algorithm::concurrency && limit.shape.period == Duration();
}

bool uses(const admission::Route& route, const Limit* limit) {
  return std::ranges::contains(route.limits, limit, &admission::LimitUse::limit);
}

void add_use(const admission::LimitUse& use, Value where, admission::Route& route) {
  for (const KeySource& source : use.limit->per) {
    if (source.kind != KeySource::Kind::path || route.match.capture(source.name)) continue;
    where.error(std::format("the limit is per path:{0}, but the path {1} has no {{{0}}}",
                            source.name, route.path));
  }
  if (uses(route, use.limit)) where.error("the route has this limit twice");
  if (route.limits.size() == max_limits_per_route) where.error("a route has at most 64 limits");
  if (!is_unlimited_for_all(*use.limit)) route.limits.push_back(use);
}

}  // namespace

limit::BillingCycle read_billing_cycle(const Map& map) {
  limit::BillingCycle cycle;
  if (const auto day = map["reset_day"].number(1, 31)) cycle.reset_day = static_cast<int>(*day);
  const auto zone = map["timezone"].text();
  if (zone) cycle.zone = limit::find_time_zone(map["timezone"].is("utc") ? "UTC" : *zone);
  if (zone && cycle.zone == nullptr) {
    map["timezone"].error(std::format(
        "unknown time zone \"{}\"; expected a name from the system's tzdata, spelled as in "
        "Europe/Berlin",
        *zone));
  }
  return cycle;
}

LimitReader::LimitReader(Value named, Value always, admission::Policy& policy) : policy_(policy) {
  for (const auto& [name, key, value] : named.entries()) {
    if (!read_name(key)) continue;
    const Definition definition = define(value, false);
    register_limit(definition, name, name);
    named_[name] = definition.limit;
  }
  for (const Value item : always.items()) {
    if (const auto use = read_use(item)) always_.emplace_back(*use, item);
  }
}

LimitReader::Definition LimitReader::define(Value value, bool may_have_name) {
  Limit& limit = policy_.limits.emplace_back();
  const Map map = value.map_or_first(
      {"rate",           "concurrency", "algorithm", "align", "timezone", "reset_day", "jitter",
       "cells",          "burst",       "max_wait",  "per",   "missing",  "when",      "cost",
       "count_statuses", "ban",         "dry_run",   "name",  "max_keys", "per_node"});
  read_algorithm(map, limit);
  const Definition definition{&limit, value, read_allowances(map, limit)};
  read_window(map, limit);
  read_keys(map, limit);
  read_terms(map, limit, limit.terms);

  if (!may_have_name) map.forbid("name", "is not needed here: the limit's key is its name");
  limit.name = read_name(map["name"]).value_or("");
  map["per_node"].flag().into(limit.per_node);
  map["dry_run"].flag().into(limit.dry_run);
  read_optional_duration(map["max_wait"], limit.max_wait);
  if (limit.max_wait > std::chrono::hours(1)) map["max_wait"].expected("at most 1h");
  return definition;
}

void LimitReader::read_window(const Map& map, Limit& limit) {
  read_optional_duration(map["jitter"], limit.jitter);
  if (is_unlimited_for_all(limit)) return;
  if (limit.jitter > limit.shape.period) map["jitter"].expected("at most the limit's period");

  const limit::BillingCycle cycle = read_billing_cycle(map);
  const auto unit = calendar_unit(limit);
  if (unit) {
    limit.calendar = &cycle.apply_to(Calendar::of(*unit));
  } else {
    map.forbid("timezone", "is for a fixed window of a day, week or month that follows the clock");
  }
  if (unit != Calendar::Unit::month) {
    map.forbid("reset_day", "is for a fixed window of a month that follows the clock");
  }
}

void LimitReader::read_keys(const Map& map, Limit& limit) {
  bool is_per_caller = false;
  if (map["per"].is_list() && map["per"].items().empty()) map["per"].error("the list is empty");
  for (const Value item : map["per"].items()) {
    if (item.is("all") && map["per"].items().size() > 1) item.error(R"("all" stands alone)");
    if (item.is("all")) continue;
    const auto source = read_source(item, policy_);
    is_per_caller = is_per_caller || !source || source->kind != KeySource::Kind::route;
    if (!source) continue;
    if (source->kind == KeySource::Kind::client && policy_.identity.client_keys.empty()) {
      item.error(R"("per: client" needs a top-level "clients" that says how to recognise them)");
    }
    limit.per.push_back(*source);
    limit.per.back().written_index = limit.per.size() - 1;
  }
  // The order in which they are written must not decide which counters they mean.
  std::ranges::sort(limit.per, {}, &KeySource::text);

  map["missing"].choice({"ip", "shared", "skip", "reject"}).into(limit.missing);
  if (!is_per_caller) map.forbid("missing", "needs a \"per\" that reads a key from the request");
  if (const auto max = map["max_keys"].number(1, 1'000'000'000)) limit.max_keys = *max;
  read_optional_duration(map["ban"], limit.ban);
  if (!is_per_caller && limit.ban > Duration()) {
    map.forbid("ban", "would lock everyone out of a shared counter; add \"per\", such as per: ip");
  }
  if (!is_per_caller && !limit.plans.empty() && !map["per"]) {
    map["rate"].error(
        "rates by plan need \"per\": client for a counter each, or all for one that they share");
  }
}

void LimitReader::register_limit(const Definition& definition, const std::string& name,
                                 const std::string& owner) {
  Limit& limit = *definition.limit;
  limit.owner = owner;
  limit.name = name;
  limit.quoted_name = quote_name(limit.name);
  if (name == policy_.built_in_limit.name) {
    definition.value.error(
        std::format(R"("{}" is the gateway's own limit; choose another name)", name));
  }
  const auto [same_name, is_new_name] = by_name_.emplace(limit.name, definition);
  const auto [duplicate, is_new_identity] = identities_.emplace(limit.identity(), definition.value);
  if (is_new_name && is_new_identity) return;
  definition.value.error(
      std::format(R"(this limit and the one on line {} are both called "{}"; give one a "name")",
                  (is_new_name ? duplicate->second : same_name->second.value).line(),
                  is_new_name ? limit.owner : limit.name));
}

std::optional<admission::LimitUse> LimitReader::read_use(Value value) {
  const Map map = value.map_or_first({"use", "cost", "when", "count_statuses"});
  const Value name = map.require("use");
  const auto text = name.text();
  if (!text) return std::nullopt;
  const auto found = named_.find(*text);
  if (found == named_.end()) {
    if (named_.empty()) {
      return name.expected(
          "a rate such as 5/s, or the name of an entry in the top-level \"limits\"");
    }
    name.unknown("limit", names_in(named_));
    return std::nullopt;
  }
  admission::LimitUse use{found->second, found->second->terms};
  read_terms(map, *use.limit, use.terms);
  return use;
}

void LimitReader::read_route_limits(const Map& map, admission::Route& route) {
  if (map["limit"]) map.forbid("limits", R"(does not go with "limit"; list them all in one)");
  const std::vector<Value> items = (map["limit"] ? map["limit"] : map["limits"]).items();
  const auto is_use = [&](Value item) {
    return item.is_text() ? named_.contains(item.text().value_or("")) || !looks_like_rate(item)
                          : item.is_map() && item.find("use");
  };
  std::vector<Definition> unnamed;
  for (const Value item : items) {
    if (is_use(item)) {
      if (const auto use = read_use(item)) add_use(*use, item, route);
      continue;
    }
    const Definition definition = define(item, true);
    const Limit& limit = *definition.limit;
    limit.name.empty() ? unnamed.push_back(definition)
                       : register_limit(definition, limit.name, limit.name);
    add_use({&limit, limit.terms}, item, route);
  }
  name_after_route(unnamed, route);
  add_always(map["except"], route);
  if (!route.is_public) return;
  for (const admission::LimitUse& use : route.limits) on_public_routes_.insert(use.limit);
}

// Adding a dry run must change nothing for the limits beside it, not even their names.
void LimitReader::name_after_route(const std::vector<Definition>& unnamed,
                                   const admission::Route& route) {
  for (const bool dry_run : {false, true}) {
    const auto is_of_kind = [&](const Definition& one) { return one.limit->dry_run == dry_run; };
    const auto count = std::ranges::count_if(unnamed, is_of_kind);
    const std::string suffix = dry_run && count < std::ssize(unnamed) ? ":dry-run" : "";
    for (const Definition& definition : unnamed | std::views::filter(is_of_kind)) {
      Limit& limit = *definition.limit;
      const std::string period = limit.period_text();
      const std::string detail =
          std::format(":{}:{}", limit.per_text(), period.empty() ? "concurrent" : period);
      // Where it can, a dry run has the counters that it will have once it is enforced.
      limit.owner = route.identity;
      const bool is_taken = identities_.contains(limit.identity());
      register_limit(definition, route.name + (count > 1 ? detail : "") + suffix,
                     route.identity + (is_taken ? suffix : ""));
    }
  }
}

void LimitReader::add_always(Value except, admission::Route& route) {
  std::map<std::string, bool> is_excepted;
  for (const auto& [use, where] : always_) is_excepted[use.limit->name] = false;
  for (const auto& [item, name] : except.texts()) {
    if (is_excepted.contains(name)) {
      is_excepted[name] = true;
    } else {
      item.unknown("entry of \"always\"", names_in(is_excepted));
    }
  }
  // Where the route uses the limit itself, its own terms apply.
  for (const auto& [use, where] : always_) {
    if (!is_excepted[use.limit->name] && !uses(route, use.limit)) add_use(use, where, route);
  }
}

const Limit* LimitReader::find(Value name) {
  const auto found = by_name_.find(name.text().value_or(""));
  if (found != by_name_.end()) return found->second.limit;
  name.unknown("limit", names_in(by_name_));
  return nullptr;
}

void LimitReader::complete(const Plans& plans) {
  for (const auto& [name, definition] : by_name_) {
    Limit& limit = *definition.limit;
    limit.follows_billing_cycle =
        limit.calendar != nullptr && limit.is_per(KeySource::Kind::client);
    // No request is counted, but the admin API can read its usage, and that needs a window.
    if (is_unlimited_for_all(limit)) limit.shape.period = std::chrono::seconds(1);
    // So that `check` and `explain` say what happens to a caller without a known key.
    if (!sees_anonymous_callers(limit) && limit.per_text() == "client") {
      limit.missing = admission::Missing::reject;
    }
    if (!definition.covers_every_plan) check_plans(definition, plans);
  }
}

bool LimitReader::sees_anonymous_callers(const Limit& limit) const {
  return !policy_.identity.reject_unknown || on_public_routes_.contains(&limit);
}

void LimitReader::check_plans(const Definition& definition, const Plans& plans) const {
  const Limit& limit = *definition.limit;
  if (policy_.identity.client_keys.empty()) {
    return definition.value.error("rates by plan need a top-level \"clients\"");
  }
  const bool excludes_anonymous =
      limit.is_per(KeySource::Kind::client) &&
      (limit.missing == admission::Missing::reject || limit.missing == admission::Missing::skip);
  if (sees_anonymous_callers(limit) && !excludes_anonymous &&
      !limit.plans.contains(identity::anonymous_plan)) {
    definition.value.error(
        R"(callers without a known key have no rate here; add "anonymous" or "default")");
  }
  for (const auto& [plan, clients] : plans) {
    if (limit.plans.contains(plan)) continue;
    const auto lacking = std::ranges::find_if(clients, [&](const identity::Client* client) {
      return client->rate_for(limit.name) == nullptr;
    });
    if (lacking == clients.end()) continue;
    const std::string& name = (*lacking)->name;
    definition.value.error(
        (*lacking)->plan.empty()
            ? std::format(R"(the client "{}" has no plan, and there is no "default" rate here)",
                          name)
            : std::format(R"(there is no rate here for the plan "{}", which the client "{}" has)",
                          plan, name));
  }
}

}  // namespace penstock::config
