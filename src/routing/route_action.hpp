#pragma once

#include <string>
#include <vector>

#include "base/time.hpp"
#include "http/message.hpp"
#include "http/path.hpp"

namespace penstock::routing {

struct RouteTimeouts {
  Duration connect = std::chrono::seconds(5);
  Duration response_head = std::chrono::minutes(10);
  Duration stall = std::chrono::minutes(10);
};

// Where a route sends its requests, and how.
struct RouteAction {
  struct Header {
    std::string name;
    // Empty to remove the field.
    std::string value;
  };

  // An index into the config's upstreams.
  std::size_t upstream = 0;
  RouteTimeouts timeouts;
  // How many leading segments the upstream does not get.
  std::size_t stripped_segments = 0;
  std::vector<Header> request_headers;

  // With `omits_secret_headers`, those of `request_headers` that may be secrets are only removed.
  void rewrite(http::RequestHead& head, bool has_dot_segments, bool omits_secret_headers) const {
    if (has_dot_segments) head.target = http::resolve_dot_segments(head.target, head.arena);
    if (stripped_segments > 0) {
      head.target = http::strip_segments(head.target, stripped_segments, head.arena);
    }
    for (const auto& [name, value] : request_headers) {
      head.fields.remove(name);
      if (value.empty() || (omits_secret_headers && !equals_ignoring_case(name, "Host"))) continue;
      // Copies, since the request may outlast its config.
      head.fields.add(head.arena.copy(name), head.arena.copy(value));
    }
  }
};

}  // namespace penstock::routing
