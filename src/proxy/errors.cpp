#include "proxy/errors.hpp"

namespace penstock::proxy {

void ErrorReply::write_to(http::Reply& reply) const {
  if (passes_soon) reply.head.fields.add("Retry-After", "1");
  http::write_problem(reply, status, detail);
}

ErrorReply error_for_upstream(http::Failure::Kind kind) {
  using enum http::Failure::Kind;
  switch (kind) {
    case timed_out: return {504, "the upstream did not answer in time"};
    case unavailable: return {503, "no upstream server is available"};
    case overloaded: return proxy::overloaded;
    case unreachable: return {502, "the upstream cannot be reached"};
    default: return {502, "the upstream did not send a valid reply"};
  }
}

}  // namespace penstock::proxy
