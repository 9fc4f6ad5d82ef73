#include "config/routes.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <format>
#include <unordered_map>

#include "base/text.hpp"
#include "config/common.hpp"
#include "http/fields.hpp"
#include "http/path.hpp"

namespace penstock::config {
namespace {

using admission::Route;
using routing::RouteMatch;

constexpr std::size_t max_segments = 64;

std::string read_host(Value value) {
  const auto text = value.text();
  if (!text) return {};
  std::string host;
  http::normalize_host(host, trim(*text));
  const std::string_view name = std::string_view(host).substr(host.starts_with("*.") ? 2 : 0);
  if (name.empty() || text->contains('/') ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_[:]") != npos) {
    value.expected("a host such as api.example.com or *.example.com, in ASCII");
  } else if (text->find(':', text->starts_with('[') ? text->find(']') : 0) != npos) {
    value.error("a route's host has no port; it matches on every port");
  }
  return host;
}

std::size_t read_stripped_segments(Value value, const RouteMatch& match) {
  if (!value) return 0;
  if (!value.text().value_or("").starts_with('/')) {
    return value.flag().value_or(false) ? match.segments.size() : 0;
  }
  const auto prefix = read_path(value).value_or(std::vector<RouteMatch::Segment>());
  const auto text = &RouteMatch::Segment::text;
  if (std::ranges::mismatch(prefix, match.segments, {}, text, text).in1 != prefix.end()) {
    value.expected("true, or a beginning of the route's own path");
  }
  return prefix.size();
}

std::vector<routing::RouteAction::Header> read_request_headers(Value value) {
  using enum http::FieldId;
  std::vector<routing::RouteAction::Header> headers;
  for (const auto& [name, key, text] : value.entries()) {
    if (!read_header_name(key)) continue;
    const http::FieldId id = http::identify(name);
    if (id == connection || id == content_length || id == transfer_encoding || id == upgrade ||
        id == te || id == hop_by_hop || id == expect || (id == host && text.is_empty())) {
      key.error(std::format("{} is part of how the request is sent, and cannot be changed", name));
    }
    const std::string written = text.is_empty() ? "" : read_field_value(text).value_or("");
    headers.push_back({name, std::string(trim(written))});
  }
  return headers;
}

bool read_public(Value value, bool reject_unknown) {
  const auto is_public = value.flag();
  if (is_public && !*is_public && !reject_unknown) {
    value.error(R"(this keeps nobody out unless "clients" has "unknown: reject")");
  }
  return is_public.value_or(false) && reject_unknown;
}

void read_exempt(Value value, const identity::Clients& clients, Route& route) {
  std::vector<std::string> names;
  for (const auto& [item, text] : value.texts()) {
    if (const identity::Client* client = clients.named(text)) {
      names.push_back(client->name);
    } else if (const auto range = IpRange::parse(text)) {
      route.exempt_addresses.push_back(*range);
    } else {
      item.expected("an address, a range such as 10.0.0.0/8, or a listed client's name");
    }
  }
  route.exempt_clients = std::flat_set(std::move(names));
}

routing::RouteTimeouts read_route_timeouts(Value value, Timeouts timeouts) {
  read_timeouts(value, timeouts);
  if (!value.is_map()) return timeouts;
  for (const MapEntry& entry : value.entries()) {
    for (const char* key : {"request_head", "idle", "shutdown_delay", "drain"}) {
      if (!entry.key.is(key)) continue;
      entry.key.error(
          std::format("\"{}\" applies where no route is known; set it at the top level", key));
    }
  }
  return timeouts;
}

// Routes with one host and path are told apart by their methods, and failing that by `exact`.
void give_default_names(std::vector<Route>& routes) {
  std::vector<Route*> unnamed;
  for (Route& route : routes) {
    if (!route.name.empty()) continue;
    route.name = route.match.host + route.path;
    unnamed.push_back(&route);
  }
  const auto extend_where_shared = [&](auto extend) {
    std::unordered_map<std::string, int> counts;
    for (const Route* route : unnamed) ++counts[route->name];
    for (Route* route : unnamed) {
      if (counts[route->name] > 1) extend(*route);
    }
  };
  extend_where_shared([](Route& route) {
    if (!route.match.methods.names.empty()) route.name.insert(0, route.match.methods.text() + " ");
  });
  extend_where_shared([](Route& route) {
    if (route.match.exact) route.name += " (exact)";
  });
}

// Unlike a default name, it depends neither on the spelling nor on the other routes.
std::string identity_of(const RouteMatch& match) {
  std::string path;
  for (const auto& [text, captures] : match.segments) {
    path +=
        captures ? "/{" + text + "}" : "/" + boost::algorithm::replace_all_copy(text, "/", "%2f");
  }
  return std::format("{}{}{}{}{}", match.methods.text(), match.methods.names.empty() ? "" : " ",
                     match.host, path.empty() ? "/" : path, match.exact ? " (exact)" : "");
}

// Reads which requests the route matches, and adds it to the policy.
void add_route(const Map& map, std::vector<Map>& maps, admission::Policy& policy) {
  // A route for a whole host need not say `path: /`.
  const Value path = map["host"] ? map["path"] : map.require("path");
  const auto segments = read_path(path);
  Route route{.name = read_name(map["name"]).value_or("")};
  route.match = {read_host(map["host"]), segments.value_or(std::vector<RouteMatch::Segment>()),
                 map["exact"].flag().value_or(false), read_methods(map["methods"])};
  route.path = trim(path.text().value_or("/"));
  while (route.path.size() > 1 && route.path.ends_with('/')) route.path.pop_back();

  const Value where = path ? path : map["host"];
  const bool is_valid = segments || (!path && map["host"]);
  const auto duplicate = is_valid ? policy.router.add(route.match, maps.size()) : std::nullopt;
  if (duplicate) {
    const Map& other = maps[*duplicate];
    where.error(std::format("this route takes the same requests as the one on line {}",
                            (other["path"] ? other["path"] : other["host"]).line()));
  }
  // The rest of it is still checked, under a name that causes no further errors.
  if (duplicate || !is_valid) route.name = std::format("#{}", maps.size() + 1);
  route.identity = route.name.empty() ? identity_of(route.match) : route.name;
  policy.routes.push_back(std::move(route));
  maps.push_back(map);
}

}  // namespace

std::optional<std::vector<RouteMatch::Segment>> read_path(Value value) {
  const auto text = read_field_value(value);
  if (!text) return std::nullopt;
  const auto reject = [&](const char* why) {
    value.error(why);
    return std::nullopt;
  };
  std::string_view rest = trim(*text);
  if (!rest.starts_with('/')) return reject("a path begins with a slash, as in /api");
  if (rest.find_first_of("?#") != npos)
    return reject("a path has no query; see a limit's \"when\"");

  std::vector<RouteMatch::Segment> segments;
  http::NormalizedPath normalized;
  while (!rest.empty()) {
    const std::string_view written = take_until(rest, '/');
    if (written.empty()) continue;
    const std::size_t brace = written.find_first_of("{}", 1);
    if (written.size() > 2 && written.front() == '{' && brace == written.size() - 1) {
      segments.push_back({std::string(written.substr(1, brace - 1)), true});
      continue;
    }
    if (written.find_first_of("{}") != npos || written.starts_with(':')) {
      return reject("a capture is a whole segment in braces, as in /users/{id}");
    }
    if (written.contains('*')) {
      return reject(
          "a path needs no *: it takes all that is below it, and {name} takes one segment");
    }
    normalized.read(written);
    if (normalized.had_dot_segments()) return reject("a path cannot have . or .. as a segment");
    segments.push_back({std::string(normalized.segments().front())});
  }
  if (segments.size() > max_segments) return reject("a path has at most 64 segments");
  return segments;
}

void read_routes(Value value, DefaultUpstream fallback, const Timeouts& timeouts,
                 UpstreamReader& upstreams, LimitReader& limits, admission::Policy& policy) {
  if (value && (!value.is_list() || value.items().empty())) {
    return value.error("expected a list of at least one route, each beginning \"- path:\"");
  }
  std::vector<Map> maps;
  for (const Value item : value.items()) {
    const Map map = item.map({"name", "path", "exact", "host", "methods", "upstream",
                              "strip_prefix", "limit", "limits", "except", "exempt", "public",
                              "max_body", "request_headers", "timeouts", "refusal"});
    if (!map) continue;
    add_route(map, maps, policy);
    if (!map["upstream"] && !fallback.exists) {
      item.error(R"(this route has no "upstream", and there is none at the top level)");
      fallback.exists = true;
    }
  }
  give_default_names(policy.routes);

  std::unordered_map<std::string_view, std::size_t> positions;
  for (std::size_t index = 0; index < maps.size(); ++index) {
    const Map& map = maps[index];
    Route& route = policy.routes[index];
    if (const auto [first, is_new] = positions.emplace(route.name, index); !is_new) {
      (map["name"] ? map : maps[first->second])["name"].error(
          std::format("two routes are called \"{}\"", route.name));
    }
    route.action.upstream =
        map["upstream"] ? upstreams.read(map["upstream"]).value_or(0) : fallback.index;
    route.action.timeouts = read_route_timeouts(map["timeouts"], timeouts);
    route.refusal = policy.refusal;
    read_refusal(map["refusal"], route.refusal);
    if (!map["max_body"].is_off()) map["max_body"].size().into(route.max_body);
    route.action.stripped_segments = read_stripped_segments(map["strip_prefix"], route.match);
    route.action.request_headers = read_request_headers(map["request_headers"]);
    route.is_public = read_public(map["public"], policy.identity.reject_unknown);
    read_exempt(map["exempt"], policy.identity.clients, route);
    limits.read_route_limits(map, route);
  }
}

}  // namespace penstock::config
