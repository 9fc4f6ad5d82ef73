#include "proxy/internal_server.hpp"

namespace penstock::proxy {

InternalServer::InternalServer(net::Loop& loop, net::Socket listener, http::RequestHandler& handler,
                               const net::ClientTimeouts& timeouts, std::size_t max_connections)
    : endpoint_(listener.local_endpoint()),
      max_connections_(max_connections),
      client_connections_(loop),
      handshake_context_{client_connections_, handler},
      acceptor_(loop, std::move(listener), *this) {
  client_connections_.set_timeouts(timeouts);
}

void InternalServer::drain(std::function<void()> then) {
  acceptor_.close();
  client_connections_.drain(net::Drain::upgrade);
  drained_.emplace(
      client_connections_.loop(), [this] { return client_connections_.connections().value() == 0; },
      std::move(then));
}

void InternalServer::on_accepted(net::Socket socket, const IpAddress& peer) {
  net::ConnectionCount& connections = client_connections_.connections();
  auto ticket =
      connections.value() < max_connections_ ? connections.add() : client_connections_.evict_idle();
  if (ticket) start_handshake(handshake_context_, {}, {std::move(socket), peer, std::move(ticket)});
}

}  // namespace penstock::proxy
