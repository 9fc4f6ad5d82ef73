#include "logs/json_key.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace penstock::logs {
namespace {

using namespace std::chrono_literals;

// Callers can invent header names without end.
constexpr std::size_t max_unknown_keys = 256;

// Each list is in order of preference.
constexpr auto names = std::to_array<std::pair<FieldRole, std::string_view>>({
    {FieldRole::start_time, "start_time startutc startlocal"},
    {FieldRole::end_time, "msec ts timestamp time_iso8601 time time_local datetime date"},
    {FieldRole::request_line, "request"},
    {FieldRole::method, "request_method request.method requestmethod method http_method"},
    {FieldRole::target, "request_uri request.uri requestpath x_envoy_origin_path"},
    {FieldRole::path, "path uri url"},
    {FieldRole::query, "args query_string request_query query"},
    {FieldRole::host, "host http_host request.host requesthost authority vhost server_name"},
    {FieldRole::peer,
     "remote_addr request.remote_ip request.remote_addr clientaddr "
     "downstream_direct_remote_address downstream_remote_address remote_ip remote_address"},
    {FieldRole::client, "request.client_ip clienthost client_ip client_addr client ip"},
    {FieldRole::status, "status downstreamstatus response_code status_code response_status"},
    {FieldRole::seconds, "request_time"},
    {FieldRole::duration, "duration"},
});

constexpr auto duration_units = std::to_array<std::pair<std::string_view, Duration>>({
    {"request.uri", 1s},   // Caddy
    {"requestpath", 1ns},  // Traefik
    {"start_time", 1ms},   // Envoy
});

// What comes before a header's name.
constexpr auto request_prefixes = std::to_array<std::string_view>(
    {"", "http_", "request_", "request.headers.", "headers.", "request_headers."});
constexpr auto response_prefixes = std::to_array<std::string_view>(
    {"sent_http_", "upstream_http_", "resp_headers.", "downstream_", "origin_"});

std::string normalized(std::string_view key) {
  // Logstash's @timestamp, and HTTP/2's :authority.
  if (key.starts_with('@') || key.starts_with(':')) key.remove_prefix(1);
  std::string text = to_lower(key);
  std::ranges::replace(text, '-', '_');
  return text;
}

bool names_column(std::string_view path, const Column& column) {
  const bool is_response = column.name.starts_with(Column::response_prefix);
  const std::string name = normalized(std::string_view(column.name).substr(is_response ? 1 : 0));
  if (!path.ends_with(name)) return false;
  path.remove_suffix(name.size());
  return (is_response ? std::ranges::count(response_prefixes, path)
                      : std::ranges::count(request_prefixes, path)) > 0;
}

}  // namespace

JsonKey* JsonKey::search(std::string_view name, LogSchema& schema) {
  next_ = std::ranges::find(children_, name, &JsonKey::name_) - children_.begin();
  if (next_ == children_.size()) {
    JsonKey key;
    key.name_ = name;
    key.path_ = (path_.empty() ? "" : path_ + ".") + normalized(name);
    const std::size_t max_keys = max_unknown_keys * (key.interpret(schema) ? 2 : 1);
    if (children_.size() >= max_keys) return nullptr;
    children_.push_back(std::move(key));
  }
  return &children_[next_++];
}

bool JsonKey::interpret(LogSchema& schema) {
  for (const auto& [path, unit] : duration_units) {
    if (path == path_) duration_unit = unit;
  }
  for (auto [listed_role, list] : names) {
    for (rank = 0; !list.empty(); ++rank) {
      if (take_until(list, ' ') != path_) continue;
      role = listed_role;
      return true;
    }
  }
  for (Column& candidate : schema.columns) {
    if (!names_column(path_, candidate)) continue;
    role = &candidate == &schema.host() ? FieldRole::host : FieldRole::header;
    column = &candidate;
    return true;
  }
  return false;
}

}  // namespace penstock::logs
