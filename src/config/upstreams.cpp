#include "config/upstreams.hpp"

#include <algorithm>

#include "config/url.hpp"
#include "http/request_check.hpp"

namespace penstock::config {
namespace {

using upstream::Scheme;
using upstream::ServerAddress;

std::vector<ServerAddress> read_servers(Value value) {
  const std::vector<Value> items = value.items();
  if (value && items.empty()) value.error("an upstream needs at least one server");
  if (items.size() > upstream::UpstreamSettings::max_servers)
    value.error("an upstream takes at most 256 servers");
  std::vector<ServerAddress> servers;
  for (const Value item : items) {
    const auto url = read_url(item);
    if (url && url->target != "/")
      item.error("an upstream's URL takes no path: requests keep their own");
    if (url) servers.push_back(url->server);
  }
  return servers;
}

std::optional<upstream::HealthCheckSettings> read_health_check(Value value) {
  if (!value) return std::nullopt;
  upstream::HealthCheckSettings check;
  const Map map = value.map_or_first({"path", "interval", "timeout"});
  const Value path = map.require("path");
  path.text().into(check.path);
  if (!check.path.empty() && !is_target(check.path)) path.expected("a path such as /healthz");
  map["interval"].duration().into(check.interval);
  map["timeout"].duration().into(check.timeout);
  return check;
}

std::string read_authority(Value value) {
  std::string host = value.text().value_or("");
  if (!host.empty() && !http::is_authority(host))
    value.expected("a host name such as api.example.com");
  return host;
}

void read_tls(Value value, upstream::UpstreamSettings& upstream,
              std::shared_ptr<const tls::ClientContext>& default_tls) {
  if (std::ranges::contains(upstream.servers, Scheme::https, &ServerAddress::scheme)) {
    upstream.tls = read_client_tls(value, default_tls);
  } else if (value && !upstream.servers.empty()) {
    value.error("tls is set, but no server's URL is https://");
  }
}

}  // namespace

upstream::TlsSettings read_client_tls(Value value,
                                      std::shared_ptr<const tls::ClientContext>& default_tls) {
  const Map map = value.map({"ca", "cert", "key", "server_name"});
  upstream::TlsSettings tls;
  tls.server_name = read_authority(map["server_name"]);
  if (!map["ca"] && !map["cert"] && !map["key"]) {
    // Reading the system's CA certificates is slow, so it is done once.
    if (!default_tls)
      default_tls = std::make_shared<tls::ClientContext>(std::nullopt, std::nullopt);
    tls.context = default_tls;
    return tls;
  }
  tls.authorities = map["ca"].file();
  if (map["cert"] || map["key"]) {
    const auto chain = map.require("cert").file();
    const auto key = map.require("key").file();
    if (chain && key) tls.identity = {*chain, *key};
  }
  try {
    tls.context = std::make_shared<tls::ClientContext>(tls.authorities, tls.identity);
  } catch (const tls::CertificateError& error) {
    value.error(error.what());
  }
  return tls;
}

std::optional<upstream::FetchUrl> read_key_set_url(
    Value value, std::shared_ptr<const tls::ClientContext>& default_tls) {
  const Map map = value.map_or_first({"url", "tls"});
  const auto url = read_url(map.require("url"));
  if (!url) return std::nullopt;
  upstream::FetchUrl result{{url->server.url, {url->server}}, url->target};
  read_tls(map["tls"], result.upstream, default_tls);
  return result;
}

UpstreamReader::UpstreamReader(Value named, std::vector<upstream::UpstreamSettings>& upstreams)
    : upstreams_(upstreams) {
  for (const auto& [name, key, value] : named.entries()) {
    const Map map = value.map_or_first({"servers", "health_check", "host", "tls"});
    by_name_[name] = upstreams_.size();
    upstreams_.push_back({name, read_servers(map.require("servers")), read_authority(map["host"]),
                          read_health_check(map["health_check"])});
    read_tls(map["tls"], upstreams_.back(), default_tls_);
  }
}

std::optional<std::size_t> UpstreamReader::read(Value value) {
  std::string text;
  for (const Value item : value.items()) {
    const auto url = item.text();
    if (!url) return std::nullopt;
    text += (text.empty() ? "" : ", ") + *url;
  }
  if (const auto named = by_name_.find(text); named != by_name_.end()) return named->second;
  if (!by_name_.empty() && !value.is_list() && !text.contains(':')) {
    value.unknown("upstream", names_in(by_name_));
    return std::nullopt;
  }
  std::vector<ServerAddress> servers = read_servers(value);
  const auto [known, is_new] = by_urls_.emplace(text, upstreams_.size());
  if (is_new) {
    upstreams_.push_back({text, std::move(servers)});
    read_tls({}, upstreams_.back(), default_tls_);
  }
  return known->second;
}

}  // namespace penstock::config
