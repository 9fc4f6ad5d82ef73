#pragma once

#include <string>
#include <vector>

#include "base/time.hpp"
#include "http/message.hpp"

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

  // With `withholds_headers`, those of `request_headers` that may be secrets are only removed.
  void rewrite(http::RequestHead& head, bool has_dot_segments, bool withholds_headers) const;
};

}  // namespace penstock::routing
