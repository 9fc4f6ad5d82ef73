#pragma once

#include <string_view>

#include "http/stream.hpp"

namespace penstock::http {

// A complete response that the gateway generates itself. The sender adds `Date`.
struct Reply {
  ResponseHead head;
  // Points into the head's arena, or at text that outlives the request.
  std::string_view body;

  // Sets Content-Length and sends the whole response.
  void send_to(ClientStream& stream);

  void clear() {
    head.clear();
    body = {};
  }
};

// Makes `reply` an RFC 9457 problem document.
void write_problem(Reply& reply, unsigned status, std::string_view detail);

// "Too Many Requests" for 429; empty for a code that has no registered phrase.
std::string_view reason_phrase(unsigned status);

}  // namespace penstock::http
