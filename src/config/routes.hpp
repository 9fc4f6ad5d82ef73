#pragma once

#include <optional>

#include "config/limits.hpp"
#include "config/settings.hpp"
#include "config/upstreams.hpp"

namespace penstock::config {

// Where a route goes when it names no upstream.
struct DefaultUpstream {
  // The top level's `upstream` is given, or is not needed.
  bool exists = false;
  std::size_t index = 0;
};

// Reads `routes` into a policy that has its clients.
void read_routes(Value value, DefaultUpstream fallback, const Timeouts& timeouts,
                 UpstreamReader& upstreams, LimitReader& limits, admission::Policy& policy);

// Reads a path's segments, in the normalized form that requests are compared in.
std::optional<std::vector<routing::RouteMatch::Segment>> read_path(Value value);

}  // namespace penstock::config
