#pragma once

#include <algorithm>
#include <memory>

#include "base/ip.hpp"
#include "identity/clients.hpp"

namespace penstock::identity {

class JwtVerifier;

// How a config tells who is calling.
struct IdentitySettings {
  std::vector<IpRange> trusted_proxies;
  std::string client_ip_header = "X-Forwarded-For";

  Clients clients;
  // Where a request carries a client's key, in the order to try.
  std::vector<KeySource> client_keys;
  std::optional<KeySource> plan_from;
  bool reject_unknown = false;

  std::shared_ptr<JwtVerifier> jwt;
  // Where a request has its token, if there is a verifier.
  KeySource jwt_from;

  bool trusts(const IpAddress& address) const {
    return std::ranges::any_of(trusted_proxies,
                               [&](const IpRange& range) { return range.contains(address); });
  }
  bool finds_clients_by(KeySource::Kind kind) const {
    return std::ranges::contains(client_keys, kind, &KeySource::kind);
  }
};

}  // namespace penstock::identity
