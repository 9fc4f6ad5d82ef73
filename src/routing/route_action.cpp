#include "routing/route_action.hpp"

#include "http/path.hpp"

namespace penstock::routing {

void RouteAction::rewrite(http::RequestHead& head, bool has_dot_segments,
                          bool withholds_headers) const {
  if (has_dot_segments) head.target = http::resolve_dot_segments(head.target, head.arena);
  if (stripped_segments > 0) {
    head.target = http::strip_segments(head.target, stripped_segments, head.arena);
  }
  for (const auto& [name, value] : request_headers) {
    head.fields.remove(name);
    if (value.empty() || (withholds_headers && !equals_ignoring_case(name, "Host"))) continue;
    // Copies, since the request may outlast its config.
    head.fields.add(head.arena.copy(name), head.arena.copy(value));
  }
}

}  // namespace penstock::routing
