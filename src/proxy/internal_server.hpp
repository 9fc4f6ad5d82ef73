#pragma once

#include "net/acceptor.hpp"
#include "net/poller.hpp"
#include "proxy/handshake.hpp"

namespace penstock::proxy {

// Serves the gateway's own plain HTTP endpoints: the admin API, or the demo's echo.
class InternalServer final : net::Acceptor::Owner {
 public:
  // Past `max_connections`, a new connection replaces an idle one, or is closed.
  InternalServer(net::Loop& loop, net::Socket listener, http::RequestHandler& handler,
                 const net::ClientTimeouts& timeouts, std::size_t max_connections);

  const net::Endpoint& endpoint() const { return endpoint_; }
  // For an upgrade: stops listening, and calls back when its connections have closed.
  void drain(std::function<void()> then);

 private:
  void on_accepted(net::Socket socket, const IpAddress& peer) override;
  void on_out_of_descriptors() override { client_connections_.evict_idle(); }

  net::Endpoint endpoint_;
  std::size_t max_connections_;
  net::ClientConnections client_connections_;
  HandshakeContext handshake_context_;
  net::Acceptor acceptor_;
  std::optional<net::Poller> drained_;
};

}  // namespace penstock::proxy
