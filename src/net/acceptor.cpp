#include "net/acceptor.hpp"

#include <cerrno>
#include <format>
#include <stdexcept>

namespace penstock::net {
namespace {

// A flood of connections takes turns with the requests on those already open.
constexpr int batch_size = 64;
constexpr int max_accepts_at_close = 4096;

}  // namespace

Acceptor::Acceptor(Loop& loop, Socket listener, Owner& owner)
    : loop_(loop),
      owner_(owner),
      listener_(std::move(listener)),
      retry_(loop, [this] { on_readable(); }) {
  if (!readiness_.start(loop, listener_.descriptor(), *this)) {
    throw std::runtime_error("the kernel will not watch the listening socket");
  }
}

void Acceptor::close() {
  for (int taken = 0; taken < max_accepts_at_close && accept_one();) ++taken;
  readiness_.stop(/*is_shared=*/true);
  listener_.close();
}

void Acceptor::on_readable() {
  for (int taken = 0; taken < batch_size && owner_.can_accept(); ++taken) {
    if (!accept_one()) return;
  }
  loop_.defer_to_next_turn(next_batch_);
}

// Returns whether to call it again right away.
bool Acceptor::accept_one() {
  if (!listener_) return false;
  Endpoint peer;
  if (Socket socket = listener_.accept(peer)) {
    owner_.on_accepted(std::move(socket), peer.address());
    return true;
  }
  const int error = errno;
  if (error == EAGAIN) return false;
  if (error == ECONNABORTED) return true;
  // The connection stays in the kernel's queue, and trying again at once would only spin.
  warnings_.warn(loop_.now().steady, "cannot accept connections: " + describe_error(error));
  retry_.set(Duration::zero());
  if (error == EMFILE || error == ENFILE) owner_.on_out_of_descriptors();
  return false;
}

Socket open_listener(const std::optional<IpAddress>& address, std::uint16_t port,
                     bool shares_port) {
  const Endpoint endpoint(address.value_or(IpAddress()), port);
  Socket socket = Socket::listen(endpoint, /*dual_stack=*/!address, shares_port);
  if (!socket && !address && errno == EAFNOSUPPORT) {
    return open_listener(IpAddress::parse("0.0.0.0"), port, shares_port);
  }
  if (!socket) {
    const std::string reason = describe_error(errno);
    throw std::runtime_error(std::format("cannot listen on {}: {}",
                                         address ? endpoint.to_string() : std::format(":{}", port),
                                         reason));
  }
  return socket;
}

}  // namespace penstock::net
