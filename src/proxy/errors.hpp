#pragma once

#include "admission/replies.hpp"
#include "http/reply.hpp"

// What the gateway answers when it cannot see a request through.
namespace penstock::proxy {

struct ErrorReply {
  unsigned status;
  // For the client, who is not told of the upstream's address or its troubles.
  std::string_view detail;
  bool passes_soon = false;

  void write_to(http::Reply& reply) const;
};

inline constexpr ErrorReply overloaded{503, "the gateway is overloaded", true};
inline constexpr ErrorReply too_large{413, admission::body_too_large};

ErrorReply error_for_upstream(http::Failure::Kind kind);

}  // namespace penstock::proxy
