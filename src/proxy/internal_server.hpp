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
                 const net::ClientTimeouts& timeouts, std::size_t max_connections)
      : endpoint_(listener.local_endpoint()),
        max_connections_(max_connections),
        client_connections_(loop),
        handshake_context_{client_connections_, handler},
        acceptor_(loop, std::move(listener), *this) {
    client_connections_.set_timeouts(timeouts);
  }

  const net::Endpoint& endpoint() const { return endpoint_; }

  // For an upgrade: stops listening, and calls back when its connections have closed.
  void drain(std::function<void()> then) {
    acceptor_.close();
    client_connections_.drain(net::Drain::upgrade);
    drained_.emplace(
        client_connections_.loop(),
        [this] { return client_connections_.connections().value() == 0; }, std::move(then));
  }

 private:
  void on_accepted(net::Socket socket, const IpAddress& peer) override {
    net::ConnectionCount& connections = client_connections_.connections();
    auto ticket = connections.value() < max_connections_ ? connections.add()
                                                         : client_connections_.evict_idle();
    if (ticket)
      start_handshake(handshake_context_, {}, {std::move(socket), peer, std::move(ticket)});
  }

  void on_out_of_descriptors() override { client_connections_.evict_idle(); }

  net::Endpoint endpoint_;
  std::size_t max_connections_;
  net::ClientConnections client_connections_;
  HandshakeContext handshake_context_;
  net::Acceptor acceptor_;
  std::optional<net::Poller> drained_;
};

}  // namespace penstock::proxy
