#include "fuzz/wire.hpp"

#include <array>

#include "fuzz/target.hpp"
#include "support/gateway.hpp"

namespace penstock::fuzz {
namespace {

using namespace std::chrono_literals;

struct Switchboard {
  Switchboard() { client_connections.set_timeouts({1h, 1h, 1h}); }

  testing::Scratch folder;
  net::Endpoint address = net::Endpoint::unix_path(folder.path() + "/socket");
  net::Socket listener = net::Socket::listen(address, false);
  net::Loop loop;
  net::ClientConnections client_connections{loop};
};

Switchboard& switchboard() {
  static Switchboard only;
  return only;
}

class Newcomer final : public net::ClientSession {
 public:
  using ClientSession::ClientSession;

 private:
  std::size_t receive(std::string_view /*bytes*/) override { return 0; }
};

}  // namespace

Wire::Wire() : far_(net::Socket::connect(switchboard().address)) {
  net::Endpoint peer;
  near_ = switchboard().listener.accept(peer);
  require(far_ && near_, "a pair of sockets can be made");
}

net::Loop& Wire::loop() { return switchboard().loop; }
std::size_t Wire::open_sessions() { return switchboard().client_connections.connections().value(); }

std::unique_ptr<net::Connection> Wire::take_connection() {
  return std::make_unique<net::Connection>(
      loop(), std::move(near_), net::Connection::Role::accepted, static_cast<Handler&>(*this));
}

net::ClientSession* Wire::take_client() {
  net::ClientConnections& client_connections = switchboard().client_connections;
  return new Newcomer(client_connections,
                      {std::move(near_), IpAddress(), client_connections.connections().add()});
}

void Wire::send(std::string_view bytes) {
  for (int error = 0; !bytes.empty() && (error == 0 || error == EAGAIN); settle()) {
    const net::Transfer sent = far_.write({&bytes, 1});
    bytes.remove_prefix(sent.size);
    error = sent.error;
  }
}

void Wire::hang_up() {
  far_.close();
  settle();
}

std::string Wire::take_received() {
  settle();
  return std::exchange(received_, {});
}

void Wire::settle() {
  // An event, and what it puts off to the next turn, and what that puts off in turn.
  constexpr int turns = 3;
  static std::array<char, 65536> block;
  for (std::size_t size = 1; size > 0;) {
    for (int turn = 0; turn < turns; ++turn) {
      bool has_turned = false;
      loop().post([&] { has_turned = true; });
      loop().run_until([&] { return has_turned; });
    }
    size = far_ ? far_.read(block).size : 0;
    received_.append(block.data(), size);
  }
}

}  // namespace penstock::fuzz
