#include "config/common.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "config/url.hpp"
#include "http/fields.hpp"
#include "identity/jwt.hpp"

namespace penstock::config {
namespace {

using identity::KeySource;

constexpr std::size_t max_name_size = 256;

std::optional<std::string> read_origin(Value value) {
  auto text = read_field_value(value);
  if (!text) return std::nullopt;
  if (text->ends_with('/')) text->pop_back();
  const auto [scheme, authority, rest] = split_url(*text);
  if (!scheme.empty() && !authority.contains('*') && rest.find_first_of("/*") == npos) {
    return to_lower(*text);
  }
  return value.expected("an origin such as https://app.example.com");
}

}  // namespace

std::optional<std::string> read_name(Value value) {
  auto text = value.text();
  if (!text) return text;
  if (text->size() <= max_name_size && http::is_field_value(*text)) return std::string(trim(*text));
  value.error("a name has at most 256 bytes, and no line breaks or other control characters");
  return std::nullopt;
}

std::optional<std::string> read_header_name(Value value) {
  auto text = value.text();
  if (!text || http::is_token(*text)) return text;
  if (!text->contains(':')) return value.expected("a header's name");
  // As in {Authorization:Bearer hunter2}, which must not be shown.
  value.error("a header's name has no colon; put a space after it");
  return std::nullopt;
}

std::optional<std::string> read_field_value(Value value) {
  auto text = value.text();
  if (!text || http::is_field_value(*text)) return text;
  value.error("a header's value cannot have line breaks or other control characters");
  return std::nullopt;
}

routing::Methods read_methods(Value value) {
  // A misspelt method would silently match nothing, so only the registered ones are allowed.
  constexpr auto known = std::to_array<std::string_view>(
      {"GET",      "HEAD",      "POST",       "PUT",    "PATCH", "DELETE", "OPTIONS", "TRACE",
       "QUERY",    "PURGE",     "SEARCH",     "REPORT", "COPY",  "MOVE",   "LOCK",    "UNLOCK",
       "PROPFIND", "PROPPATCH", "MKCALENDAR", "MKCOL",  "LINK",  "UNLINK", "ACL",     "MERGE"});
  routing::Methods methods;
  if (value && value.items().empty()) value.error("the list of methods is empty");
  for (const Value item : value.items()) {
    if (!item.text()) continue;
    const auto* const name = std::ranges::find_if(known, [&](auto one) { return item.is(one); });
    if (name == known.end()) {
      item.unknown("method", known);
      continue;
    }
    methods.names.emplace_back(*name);
    if (*name == "GET") methods.names.emplace_back("HEAD");
  }
  std::ranges::sort(methods.names);
  methods.names.erase(std::ranges::unique(methods.names).begin(), methods.names.end());
  return methods;
}

std::optional<KeySource> read_source(Value value, admission::Policy& policy) {
  if (value.is_map()) {
    value.error("write a key's source with no space after the colon, as in header:X-API-Key");
    return std::nullopt;
  }
  const auto text = read_name(value);
  if (!text) return std::nullopt;
  auto source = KeySource::parse(*text);
  if (!source) return value.expected("all, " + KeySource::syntax());
  if (source->kind != KeySource::Kind::jwt) return source;
  if (!policy.identity.jwt) {
    value.error("a jwt: key needs a top-level \"jwt\" that says how to verify tokens");
  } else {
    std::vector<std::string>& names = policy.identity.jwt->claim_names;
    if (!std::ranges::contains(names, source->name)) names.push_back(source->name);
  }
  return source;
}

void read_timeouts(Value value, Timeouts& timeouts) {
  const Map map = value.map(
      {"connect", "request_head", "response_head", "stall", "idle", "shutdown_delay", "drain"});
  map["connect"].duration().into(timeouts.connect);
  map["request_head"].duration().into(timeouts.request_head);
  map["response_head"].duration().into(timeouts.response_head);
  map["stall"].duration().into(timeouts.stall);
  map["idle"].duration().into(timeouts.idle);
  map["shutdown_delay"].duration({}).into(timeouts.shutdown_delay);
  map["drain"].duration({}).into(timeouts.drain);
  if (map["drain"]) timeouts.drain_after_upgrade = timeouts.drain;
}

void read_refusal(Value value, admission::RefusalReply& refusal) {
  const Map map = value.map({"status", "content_type", "body", "cors_origins"});
  map["status"].number(400, 599).into(refusal.status);
  if (const Value body = map["body"]) {
    refusal.body = body.is_empty() ? "" : body.text().value_or("");
    const bool is_json = refusal.body->starts_with('{');
    refusal.content_type = is_json ? "application/json" : "text/plain; charset=utf-8";
  }
  if (const auto type = read_field_value(map["content_type"])) refusal.content_type = *type;
  if (map["cors_origins"]) refusal.cors_origins.clear();
  for (const Value item : map["cors_origins"].items()) {
    if (const auto origin = read_origin(item)) refusal.cors_origins.push_back(*origin);
  }
}

}  // namespace penstock::config
