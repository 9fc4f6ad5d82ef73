#include "routing/request_path.hpp"

namespace penstock::routing {

RequestPath& RequestPath::read(const Router& router, const http::RequestHead& head) {
  host_.clear();
  if (router.tells_hosts_apart()) http::normalize_host(host_, head.host());
  path_ = head.path();
  own_.read(path_);
  had_dot_segments_ = own_.had_dot_segments();
  arena_.clear();
  if (had_dot_segments_) own_.read(path_ = http::resolve_dot_segments(path_, arena_));
  return *this;
}

bool RequestPath::may_escape_route(std::size_t stripped_segments) {
  return own_.may_hide_dot_segment() ||
         http::starts_like_authority(http::strip_segments(path_, stripped_segments, arena_));
}

}  // namespace penstock::routing
