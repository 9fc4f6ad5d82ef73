#include "admin/access_checks.hpp"

#include "admin/admin_request.hpp"
#include "base/digest.hpp"
#include "http/path.hpp"
#include "identity/key_source.hpp"

namespace penstock::admin {
namespace {

using http::FieldId;

// Any other name may be another site's, pointed at this machine (DNS rebinding).
bool is_loopback_host(std::string_view host) {
  std::string normalized;
  http::normalize_host(normalized, host);
  std::erase_if(normalized, [](char character) { return character == '[' || character == ']'; });
  const auto address = IpAddress::parse(normalized);
  return normalized == "localhost" || (address && address->is_loopback());
}

bool has_token(const http::RequestHead& head, std::string_view token) {
  // Digests are compared, so that the time it takes tells nothing of the token.
  const Digester digester;
  return digester(identity::without_bearer(head.fields.find("Authorization").value_or(""))) ==
         digester(token);
}

}  // namespace

void check_origin(const http::RequestHead& head) {
  const auto origin = head.fields.find(FieldId::origin);
  if (!origin) return;
  // Compared as text: Boost.URL would accept user@host, and cut 10.0.0.1.nip.io short.
  const std::size_t scheme_end = origin->find("://");
  if (scheme_end == npos || !equals_ignoring_case(origin->substr(scheme_end + 3), head.host())) {
    throw ApiError(403, "A page of another site cannot use the admin API.");
  }
}

// It is the listener that has to be on loopback, not the peer: port forwarding and sidecars make
// callers from anywhere look local.
void check_access(const AdminSettings& settings, const http::RequestHead& head) {
  if (!settings.token.empty()) {
    if (has_token(head, settings.token)) return;
    throw ApiError(401, "This needs the admin token, as \"Authorization: Bearer TOKEN\".");
  }
  const std::optional<IpAddress>& address = settings.listener.address;
  if (!address || !address->is_loopback()) {
    throw ApiError(403,
                   "The admin API listens beyond loopback, so it needs a token. Set one in the "
                   "config: admin: {listen: ADDRESS, token: TOKEN}");
  }
  const bool is_relayed = head.fields.has(FieldId::x_forwarded_for) ||
                          head.fields.has(FieldId::forwarded) || head.fields.has(FieldId::via);
  if (is_relayed || !is_loopback_host(head.host())) {
    throw ApiError(403,
                   "Without a token in the config, the admin API answers only requests that come "
                   "straight to localhost.");
  }
}

}  // namespace penstock::admin
