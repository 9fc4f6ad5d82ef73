#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policy/clients.hpp"
#include "policy/limit.hpp"
#include "policy/router.hpp"
#include "policy/settings.hpp"

namespace penstock::limit {
class Registry;
}

namespace penstock::policy {

class JwtVerifier;

// How a refused request is answered.
struct Refusal {
  unsigned status = 429;
  std::string content_type = "application/problem+json";
  // Absent for the problem document.
  std::optional<std::string> body;
  // Origins whose pages may read it even when they sent credentials.
  std::vector<std::string> cors_origins;
};

struct Route {
  struct Header {
    std::string name;
    // Empty to remove the field.
    std::string value;
  };

  std::string name;
  // What its counters belong to: its name if the config gives one, or else the requests it takes.
  std::string identity;
  // As the config spells it.
  std::string path;
  Match match;

  // An index into Settings::upstreams.
  std::size_t upstream = 0;
  Timeouts timeouts;
  std::optional<std::uint64_t> max_body;
  // How many leading segments the upstream does not get.
  std::size_t stripped_segments = 0;
  std::vector<Header> request_headers;

  // Open to callers with no known key, even if the other routes are not.
  bool is_public = false;
  // Its own, then those of `always`.
  std::vector<LimitUse> limits;
  std::vector<IpRange> exempt_addresses;
  // Sorted.
  std::vector<const Client*> exempt_clients;
  Refusal refusal;

  // Its place in Snapshot::routes, set by bind().
  std::size_t position = 0;
};

// One whole config, which never changes once requests can see it. Its parts point at each other.
struct Snapshot {
  Snapshot();
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  Settings settings;
  std::vector<Route> routes;
  Router router;

  std::deque<Limit> limits;
  // What preflights, `usage_path` and rejected keys meet in place of the limits.
  Limit courtesy_limit;
  Clients clients;
  std::shared_ptr<JwtVerifier> jwt;
  // Where a request has its token, if there is a verifier.
  Source jwt_from;

  std::vector<IpRange> trusted_proxies;
  std::string client_ip_header = "X-Forwarded-For";
  bool sends_ietf_fields = true;
  bool sends_x_ratelimit_fields = true;
  Refusal refusal;
  // As plain segments.
  std::optional<std::vector<std::string>> usage_path;
  // Absent when saving is off.
  std::optional<std::string> state_dir;

  // Those of the config, and last the built-in one.
  std::vector<const Limit*> every_limit() const;
  bool trusts(const IpAddress& address) const;
  // Whether the limit is counted in the store.
  bool shares(const Limit& limit) const { return settings.store && !limit.per_node; }

  // Gives every limit its counters; needed before any request. Unless it sets `max_keys`, a limit
  // holds no more keys than its share of `memory` bytes allows.
  void bind(limit::Registry& registry, std::optional<std::size_t> memory = {});
};

}  // namespace penstock::policy
