#pragma once

#include "http/message.hpp"
#include "identity/settings.hpp"

namespace penstock::identity {

// The caller's address: the peer's, or what trusted proxies say in `client_ip_header`.
IpAddress client_address(const IdentitySettings& settings, const http::RequestHead& head,
                         const http::Peer& peer);

}  // namespace penstock::identity
