// Keeps one 512-byte WebSocket message in flight on each connection, and checks every echo.
//
//   bench_websocket_client PORT CONNECTIONS SECONDS
//
// Prints the number of echoes and their 99th percentile in microseconds.

#include <algorithm>
#include <chrono>

#include "loop.hpp"

namespace penstock::bench {
namespace {

using Clock = std::chrono::steady_clock;

const char* const handshake =
    "GET /websocket HTTP/1.1\r\nHost: api.example.com\r\nX-API-Key: benchmark\r\n"
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";

void require(bool condition, const char* complaint) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::exit(1);
}

class Client {
 public:
  explicit Client(Loop& loop) : loop_(loop) {}

  void opened(int socket) { loop_.send(socket, handshake); }
  static void closed(int /*socket*/) { require(false, "a connection was closed"); }

  void received(int socket, std::string_view bytes) {
    Connection& connection = connections_.at(socket);
    connection.input += bytes;
    if (connection.upgraded) {
      if (connection.input.size() < frame_.size()) return;
      require(connection.input == frame_, "an echo differs from its message");
      latencies_.push_back(Clock::now() - connection.sent);
    } else {
      if (!connection.input.ends_with("\r\n\r\n")) return;
      require(connection.input.starts_with("HTTP/1.1 101 "), "the upgrade was refused");
      connection.upgraded = true;
    }
    connection.input.clear();
    connection.sent = Clock::now();
    loop_.send(socket, frame_);
  }

  void report() {
    require(!latencies_.empty(), "nothing came back");
    std::sort(latencies_.begin(), latencies_.end());
    const std::chrono::duration<double, std::micro> p99 = latencies_[latencies_.size() * 99 / 100];
    std::printf("%zu %f\n", latencies_.size(), p99.count());
  }

 private:
  struct Connection {
    std::string input;
    Clock::time_point sent;
    bool upgraded = false;
  };

  Loop& loop_;
  std::vector<Connection> connections_ = std::vector<Connection>(most_descriptors);
  std::vector<Clock::duration> latencies_;
  // A final binary frame, a 16-bit length of 512, and a mask.
  std::string frame_ = std::string{'\x82', '\xfe', 2, 0, 1, 2, 3, 4} + std::string(512, 'x');
};

}  // namespace
}  // namespace penstock::bench

int main(int count, char** arguments) {
  using namespace penstock::bench;
  if (count != 4) return 2;
  Loop loop;
  Client client(loop);
  for (int left = std::stoi(arguments[2]); left > 0; --left) {
    client.opened(loop.connect(arguments[1]));
  }
  const auto end = Clock::now() + std::chrono::seconds(std::stoi(arguments[3]));
  while (Clock::now() < end) loop.turn(client);
  client.report();
}
