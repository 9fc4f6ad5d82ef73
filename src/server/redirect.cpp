#include "server/redirect.hpp"

#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>
#include <expected>

#include "config/url.hpp"

namespace penstock::server {
namespace {

using upstream::Scheme;

upstream::TlsSettings tls_for(const upstream::ServerAddress& server,
                              const upstream::UpstreamSettings& from) {
  upstream::TlsSettings tls = from.tls;
  if (server.host != from.servers.front().host) tls.server_name.clear();
  if (server.scheme == Scheme::https && !tls.context) {
    tls.context = std::make_shared<tls::ClientContext>(std::nullopt, std::nullopt);
  }
  return tls;
}

}  // namespace

bool is_redirect(unsigned status) {
  return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

std::expected<upstream::FetchUrl, std::string> follow_redirect(const upstream::FetchUrl& from,
                                                               std::string_view location) {
  // The location is not shown: its query may hold a secret.
  const std::unexpected unusable(std::string("it redirects to what is no valid http or https URL"));
  const upstream::ServerAddress& server = from.upstream.servers.front();
  const bool is_secure = server.scheme == Scheme::https;
  const std::string whole = (is_secure ? "https://" : "http://") + server.authority + from.target;
  const auto base = boost::urls::parse_uri(whole);
  const auto reference = boost::urls::parse_uri_reference(location);
  boost::urls::url resolved;
  if (location.empty() || !base || !reference ||
      !boost::urls::resolve(*base, *reference, resolved)) {
    return unusable;
  }
  const auto url = config::parse_url(resolved.remove_fragment().buffer());
  if (!url || url->server.scheme == Scheme::h2c) return unusable;
  if (is_secure && url->server.scheme != Scheme::https) {
    return std::unexpected("it redirects from https to http, which is not followed");
  }
  if (!reference->has_authority()) return upstream::FetchUrl{from.upstream, url->target};
  return upstream::FetchUrl{{.name = url->server.url,
                             .servers = {url->server},
                             .tls = tls_for(url->server, from.upstream)},
                            url->target};
}

}  // namespace penstock::server
