#include "proxy/side_server.hpp"

namespace penstock::proxy {

SideServer::SideServer(net::Loop& loop, net::Socket listener, http::RequestHandler& handler,
                       const net::ClientTimeouts& timeouts, std::size_t most_connections)
    : endpoint_(listener.local_endpoint()),
      most_connections_(most_connections),
      roster_(loop),
      reception_{roster_, handler},
      acceptor_(loop, std::move(listener), *this) {
  roster_.set_timeouts(timeouts);
}

void SideServer::drain(std::function<void()> then) {
  acceptor_.close();
  roster_.drain(net::Drain::upgrade);
  drained_.emplace(
      roster_.loop(), [this] { return roster_.connections().value() == 0; }, std::move(then));
}

void SideServer::on_accepted(net::Socket socket, const IpAddress& peer) {
  net::ConnectionCount& connections = roster_.connections();
  auto ticket = connections.value() < most_connections_ ? connections.add() : roster_.evict_idle();
  if (ticket) greet(reception_, {}, {std::move(socket), peer, std::move(ticket)});
}

}  // namespace penstock::proxy
