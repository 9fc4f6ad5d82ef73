#pragma once

#include "http/message.hpp"

namespace penstock::upstream {

// Whether the request's credentials are of a kind that logs in the connection, as NTLM and
// Negotiate do (RFC 4559). The server then takes every later request on it for the same user's.
bool logs_in_connection(const http::RequestHead& head);

}  // namespace penstock::upstream
