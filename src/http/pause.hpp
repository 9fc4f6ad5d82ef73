#pragma once

#include <cstdint>
#include <utility>

namespace penstock::http {

// Why reading from a peer is paused.
enum class PauseReason : std::uint8_t {
  // The stream that the data goes to is congested.
  backpressure,
  // A request body that has to be buffered whole is waiting for memory.
  memory,
  // HTTP/1: the next request has to wait until the previous reply has been sent.
  pipelining,
  // HTTP/2: the peer is not reading the frames that its own frames cause.
  frame_backlog,
};

// The reasons that are in force. They are not counted: one remove() undoes any number of add()s.
class PauseReasons {
 public:
  void add(PauseReason reason) { bits_ |= bit(reason); }
  void remove(PauseReason reason) { bits_ &= static_cast<std::uint8_t>(~bit(reason)); }
  void clear() { bits_ = 0; }
  bool any() const { return bits_ != 0; }

 private:
  static std::uint8_t bit(PauseReason reason) {
    return static_cast<std::uint8_t>(1U << std::to_underlying(reason));
  }

  std::uint8_t bits_ = 0;
};

}  // namespace penstock::http
