#pragma once

#include <expected>
#include <optional>
#include <string_view>

#include "base/time.hpp"
#include "http/message.hpp"
#include "http/request_check.hpp"

// HTTP/1 heads off the wire. Beast does the parsing; this adds the bounds and the framing rules
// that a gateway needs and Beast leaves to its caller.
namespace penstock::h1 {

// How the end of a body is marked.
enum class Framing : std::uint8_t { length, chunked, until_close };

// What an HTTP/1 head says about its connection and framing. http::Head has no place for it.
struct ConnectionInfo {
  Framing framing = Framing::length;
  bool is_http10 = false;
  bool keep_alive = false;
  // From `Keep-Alive: timeout=5`: when the server will close an idle connection.
  std::optional<Duration> idle_timeout;
};

template <class Value>
using ParseResult = std::expected<Value, http::ParseError>;

// Finds where a head ends, in bytes that arrive piecemeal. Each byte is looked at once.
class HeadFinder {
 public:
  // Returns the head's size, or 0 while it is incomplete. `bytes` starts where the head does, and
  // grows from call to call.
  ParseResult<std::size_t> find(std::string_view bytes);
  bool has_begun() const { return scanned_ > 0; }

 private:
  std::uint32_t scanned_ = 0;
};

// Each takes a whole head, and copies it into the arena of `head`, which must be empty.
ParseResult<ConnectionInfo> parse_request(std::string_view text, http::RequestHead& head);
ParseResult<ConnectionInfo> parse_response(std::string_view text, bool answers_head_request,
                                           http::ResponseHead& head);

}  // namespace penstock::h1
