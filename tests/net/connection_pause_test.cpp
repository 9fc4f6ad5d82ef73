#include <array>
#include <string>

#include "net/connection.hpp"
#include "support/run_loop.hpp"

namespace penstock::net {
namespace {

using enum http::PauseReason;

struct PausableConnection : Connection::Handler {
  virtual ~PausableConnection() = default;

  std::size_t on_input(std::string_view bytes) override {
    received += bytes;
    return bytes.size();
  }
  void on_input_end() override {}
  void on_closed(std::string_view /*reason*/) override {}

  // Sends the bytes, and returns all that the handler has been given since the last call.
  std::string send(std::string_view bytes) {
    sockets.second.write(std::array{bytes});
    testing::run_ready(loop);
    return std::exchange(received, {});
  }

  Loop loop;
  std::pair<Socket, Socket> sockets = Socket::pair();
  Connection connection{loop, std::move(sockets.first), Connection::Role::accepted, *this};
  std::string received;
};

}  // namespace

TEST_CASE_METHOD(PausableConnection, "a connection reads again only when no pause reason is left") {
  const bool lifts_in_order = GENERATE(true, false);
  connection.pause(pipelining);
  connection.pause(backpressure);
  CHECK(send("a").empty());
  connection.resume(lifts_in_order ? pipelining : backpressure);
  CHECK(send("b").empty());
  connection.resume(lifts_in_order ? backpressure : pipelining);
  CHECK(send("c") == "abc");
}

TEST_CASE_METHOD(PausableConnection, "pauses are not counted, and only their reason lifts them") {
  connection.pause(memory);
  connection.pause(memory);
  connection.resume(backpressure);
  CHECK(send("a").empty());
  connection.resume(memory);
  CHECK(send("b") == "ab");
}

TEST_CASE_METHOD(PausableConnection, "resume_all() and a new handler lift every pause") {
  for (const auto reason : {backpressure, memory, pipelining, frame_backlog})
    connection.pause(reason);
  GENERATE(true, false) ? connection.resume_all() : connection.set_handler(*this);
  CHECK(send("a") == "a");
}

}  // namespace penstock::net
