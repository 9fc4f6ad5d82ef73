#pragma once

#include "net/acceptor.hpp"
#include "net/poller.hpp"
#include "proxy/handshake.hpp"

namespace penstock::proxy {

// Serves plain HTTP of the gateway's own, beside the traffic: the admin API, or the demo's echo.
class SideServer final : net::Acceptor::Owner {
 public:
  // Past `most_connections`, a newcomer takes the place of an idle one, or is closed.
  SideServer(net::Loop& loop, net::Socket listener, http::RequestHandler& handler,
             const net::ClientTimeouts& timeouts, std::size_t most_connections);

  const net::Endpoint& endpoint() const { return endpoint_; }
  // For an upgrade: stops listening, and calls back when its connections have closed.
  void drain(std::function<void()> then);

 private:
  void on_accepted(net::Socket socket, const IpAddress& peer) override;
  void on_out_of_descriptors() override { client_connections_.evict_idle(); }

  net::Endpoint endpoint_;
  std::size_t most_connections_;
  net::ClientConnections client_connections_;
  HandshakeContext reception_;
  net::Acceptor acceptor_;
  std::optional<net::Poller> drained_;
};

}  // namespace penstock::proxy
