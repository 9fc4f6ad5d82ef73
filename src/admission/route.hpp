#pragma once

#include <flat_set>

#include "admission/limit.hpp"
#include "base/ip.hpp"
#include "routing/route_action.hpp"
#include "routing/router.hpp"

namespace penstock::admission {

// How a refused request is answered.
struct RefusalReply {
  unsigned status = 429;
  std::string content_type = "application/problem+json";
  // Absent for the problem document.
  std::optional<std::string> body;
  // Origins whose pages may read it even when they sent credentials.
  std::vector<std::string> cors_origins;
};

// Which requests it takes, where it sends them, and on what conditions.
struct Route {
  std::string name;
  // What its counters belong to: its name if the config gives one, or else the requests it takes.
  std::string identity;
  // As the config has it.
  std::string path;
  routing::RouteMatch match;
  routing::RouteAction action;

  std::optional<std::uint64_t> max_body;
  // Open to callers with no known key, even if the other routes are not.
  bool is_public = false;
  // Its own, then those of `always`.
  std::vector<LimitUse> limits;
  std::vector<IpRange> exempt_addresses;
  // By name.
  std::flat_set<std::string> exempt_clients;
  RefusalReply refusal;
  // Its place in Policy::routes, set by bind().
  std::size_t position = 0;
};

}  // namespace penstock::admission
