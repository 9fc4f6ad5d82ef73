#pragma once

#include <optional>
#include <string_view>

#include "http/message.hpp"

namespace penstock::http {

// Why a message is invalid, and the status to send to the client.
struct ParseError {
  unsigned status;
  std::string_view detail;
};

inline constexpr ParseError head_too_large{431, "the header section is over 64 KiB or 1000 fields"};

// Whether the text is a host and an optional port, as `Host` has them.
bool is_authority(std::string_view text);

// The checks that hold for a request of any protocol version.
std::optional<ParseError> check_request(const RequestHead& head);

// Fields that affect framing, routing or limits are not allowed in trailers, since the head has
// been checked by then.
inline bool may_be_trailer(const Field& field) { return field.id == FieldId::other; }

}  // namespace penstock::http
