#pragma once

#include "http/message.hpp"
#include "http/path.hpp"
#include "routing/router.hpp"

namespace penstock::routing {

// One way to read a request's path, and what the route that then takes it matches.
struct PathVariant {
  // Null if no route takes it.
  const RouteMatch* match = nullptr;
  std::span<const std::string_view> segments;

  // The segment that `{name}` captures; empty if the route has no such capture.
  std::string_view capture(std::string_view name) const {
    const auto position = match == nullptr ? std::nullopt : match->capture(name);
    return position ? segments[*position] : std::string_view();
  }
};

// A request's host and path, normalized for a router. Made to be reused: all that it returns holds
// until the next read().
class RequestPath {
 public:
  RequestPath& read(const Router& router, const http::RequestHead& head) {
    host_.clear();
    if (router.tells_hosts_apart()) http::normalize_host(host_, head.host());
    path_ = head.path();
    own_.read(path_);
    had_dot_segments_ = own_.had_dot_segments();
    arena_.clear();
    if (had_dot_segments_) own_.read(path_ = http::resolve_dot_segments(path_, arena_));
    return *this;
  }

  // Empty unless the router tells hosts apart.
  std::string_view host() const { return host_; }
  // The path as the client wrote it.
  const http::NormalizedPath& own() const { return own_; }
  bool had_dot_segments() const { return had_dot_segments_; }

  // Whether some server might take it for a path outside the route, given the segments that are
  // stripped: servers decode and resolve in more ways than can be tried.
  bool may_escape_route(std::size_t stripped_segments) {
    return own_.may_hide_dot_segment() ||
           http::starts_like_authority(http::strip_segments(path_, stripped_segments, arena_));
  }

  // Visits the segments of each other way in which some server reads it, with that way's flags.
  // Those hold only for the call.
  void for_each_variant(const auto& visit) {
    const http::PathFlags possible = own_.relevant_flags();
    for (http::PathFlags flags = possible; flags != 0; flags = (flags - 1) & possible) {
      other_.read(path_, flags);
      visit(other_.segments(), flags);
    }
  }

 private:
  std::string host_;
  // With its dot segments resolved.
  std::string_view path_;
  http::NormalizedPath own_;
  http::NormalizedPath other_;
  bool had_dot_segments_ = false;
  Arena arena_;
};

}  // namespace penstock::routing
