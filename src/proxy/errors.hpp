#pragma once

#include "admission/replies.hpp"
#include "http/reply.hpp"

// What the gateway answers when it cannot complete a request.
namespace penstock::proxy {

struct ErrorReply {
  unsigned status;
  // The client sees this, so it must not reveal the upstream's address or what went wrong there.
  std::string_view detail;
  bool is_temporary = false;

  void write_to(http::Reply& reply) const {
    if (is_temporary) reply.head.fields.add("Retry-After", "1");
    http::write_problem(reply, status, detail);
  }
};

inline constexpr ErrorReply overloaded{503, "the gateway is overloaded", true};
inline constexpr ErrorReply too_large{413, admission::body_too_large};

constexpr ErrorReply error_for_upstream(http::Failure::Kind kind) {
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
