#pragma once

#include <functional>
#include <memory>

#include "base/throttle.hpp"
#include "http/stream.hpp"
#include "net/client_session.hpp"
#include "tls/context.hpp"

namespace penstock::proxy {

// What all of one worker's new connections share.
struct HandshakeContext {
  net::ClientConnections& client_connections;
  http::RequestHandler& handler;
  // Whether to believe this peer's PROXY header.
  std::function<bool(const IpAddress&)> trusts;
  http::RequestHead scratch;
  log::Throttle warnings;
};

// What comes before HTTP on a listener's connections.
struct HandshakeSettings {
  bool proxy_protocol = false;
  std::shared_ptr<const tls::ServerContext> tls;
};

// Reads a new connection's PROXY header, does its TLS handshake, and then starts the session for
// its HTTP version.
void start_handshake(HandshakeContext& context, const HandshakeSettings& settings,
                     net::NewClient client);

// Answers 503 and closes the connection.
void refuse_connection(net::ClientConnections& client_connections, net::NewClient client);

}  // namespace penstock::proxy
