#pragma once

#include <atomic>
#include <memory>

namespace penstock::net {

// A number of connections, which any thread may read and change. Copies share the one number.
class ConnectionCount {
  using Number = std::atomic<std::size_t>;

  struct Decrement {
    void operator()(Number* number) const { --*number; }
    // A loop destroys its sessions last, when the count itself may be gone.
    std::shared_ptr<Number> keep_alive;
  };

 public:
  // Counts one connection for as long as it is held. It moves with the connection, between threads
  // and between sessions, so that the connection is never counted twice, nor missed.
  using Ticket = std::unique_ptr<Number, Decrement>;

  Ticket add() {
    ++*number_;
    return {number_.get(), Decrement{number_}};
  }

  bool has_issued(const Ticket& ticket) const { return ticket.get() == number_.get(); }
  std::size_t value() const { return *number_; }

 private:
  std::shared_ptr<Number> number_ = std::make_shared<Number>(0);
};

}  // namespace penstock::net
