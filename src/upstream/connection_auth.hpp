#pragma once

#include "http/message.hpp"

namespace penstock::upstream {

// Whether the request's credentials authenticate the whole connection, as NTLM and Negotiate do
// (RFC 4559). The server then treats every later request on it as coming from the same user.
bool uses_connection_auth(const http::RequestHead& head);

}  // namespace penstock::upstream
