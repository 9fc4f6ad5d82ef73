#pragma once

#include <functional>
#include <memory>

#include "base/throttle.hpp"
#include "http/stream.hpp"
#include "net/client_session.hpp"
#include "tls/context.hpp"

namespace penstock::proxy {

// Where one worker's new connections go.
struct HandshakeContext {
  net::ClientConnections& client_connections;
  http::RequestHandler& handler;
  // Whether to believe this peer's PROXY header.
  std::function<bool(const IpAddress&)> trusts;
  http::RequestHead scratch;
  log::Throttle warnings;
};

// What a client must get through before it speaks HTTP.
struct HandshakeSettings {
  bool proxy_protocol = false;
  std::shared_ptr<const tls::ServerContext> tls;
};

// Sees a new connection through its PROXY header and TLS handshake, and hands it to the session
// for the protocol that it speaks.
void start_handshake(HandshakeContext& reception, const HandshakeSettings& entrance,
                     net::NewClient client);

// Tells a connection that there is no room for it, and closes it.
void refuse_connection(net::ClientConnections& client_connections, net::NewClient client);

}  // namespace penstock::proxy
