#pragma once

#include <algorithm>
#include <array>

#include "http/message.hpp"

namespace penstock::upstream {

// Whether the request's credentials authenticate the whole connection, as NTLM and Negotiate do
// (RFC 4559). The server then treats every later request on it as coming from the same user.
inline bool uses_connection_auth(const http::RequestHead& head) {
  // Windows servers offer Negotiate under the last two names as well.
  static constexpr std::array schemes{"NTLM", "Negotiate", "Kerberos", "Nego2"};
  if (!head.fields.has(http::FieldId::authorization)) return false;
  for (const http::Field& field : head.fields) {
    if (field.id != http::FieldId::authorization) continue;
    // A proxy in front may have joined two such fields with a comma.
    for (std::string_view list = field.value; !list.empty();) {
      const std::string_view credentials = trim(take_until(list, ','));
      const auto starts_it = [&](auto scheme) {
        return starts_with_ignoring_case(credentials, scheme);
      };
      if (std::ranges::any_of(schemes, starts_it)) return true;
    }
  }
  return false;
}

}  // namespace penstock::upstream
