#include "h2/head_queue.hpp"

#include <array>

#include "support/catch.hpp"

namespace penstock::h2 {
namespace {

using namespace std::string_literals;

// A queue that writes to a real socket.
class Output final : net::Connection::Handler {
 public:
  void push(std::int32_t stream, unsigned status) { queue_.push(stream, status, {}); }

  // Whether it filled an empty HEADERS frame, and what it wrote.
  std::pair<bool, std::string> fill(char stream, const std::string& table_update = "") {
    const std::string frame =
        "\0\0"s + static_cast<char>(table_update.size()) + "\1\4\0\0\0"s + stream;
    const bool was_filled = queue_.fill(frame + table_update, connection_);
    loop_.run_until([this] { return !connection_.has_unsent_output(); });
    std::array<char, 100> bytes{};
    return {was_filled, {bytes.data(), sockets_.second.read(bytes).size}};
  }

 private:
  std::size_t on_input(std::string_view bytes) override { return bytes.size(); }
  void on_input_end() override {}
  void on_closed(std::string_view /*reason*/) override {}

  net::Loop loop_;
  std::pair<net::Socket, net::Socket> sockets_ = net::Socket::pair();
  net::Connection connection_{loop_, std::move(sockets_.first), net::Connection::Role::accepted,
                              *this};
  HeadQueue queue_{loop_.buffers()};
};

}  // namespace

TEST_CASE("a frame with no block is replaced by a reset, and spoils no other stream's") {
  Output output;
  output.push(3, 200);
  CHECK(output.fill(1, " ") == std::pair(false, "\0\0\4\3\0\0\0\0\1\0\0\0\2"s));
  // The change of the table's size, which the first frame would have carried, comes with this one.
  CHECK(output.fill(3) == std::pair(true, "\0\0\6\1\4\0\0\0\3 \10\003200"s));
  CHECK(!output.fill(3).first);
}

TEST_CASE("a block whose frame never comes does not hold up those behind it") {
  Output output;
  output.push(1, 500);
  output.push(3, 429);
  CHECK(output.fill(3) == std::pair(true, "\0\0\5\1\4\0\0\0\3\10\003429"s));
}

}  // namespace penstock::h2
