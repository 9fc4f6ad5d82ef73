#pragma once

#include "base/throttle.hpp"
#include "net/events.hpp"
#include "net/socket.hpp"

namespace penstock::net {

// Takes the connections that arrive on a listening socket.
class Acceptor final : Readiness::Handler {
 public:
  class Owner {
   public:
    virtual void on_accepted(Socket socket, const IpAddress& peer) = 0;
    // If not, connections wait in the kernel, and it is asked again in the loop's next turn.
    virtual bool can_accept() const { return true; }
    // Accepting stops for one tick; the owner may free a descriptor meanwhile.
    virtual void on_out_of_descriptors() = 0;

   protected:
    ~Owner() = default;
  };

  Acceptor(Loop& loop, Socket listener, Owner& owner);

  // Takes the connections that are already waiting, and stops listening.
  void close();

 private:
  void on_readable() override;
  bool accept_one();

  Loop& loop_;
  Owner& owner_;
  Socket listener_;
  Readiness readiness_;
  Task next_batch_ = Task::of<&Acceptor::on_readable>(this);
  Deadline retry_;
  log::Throttle warnings_;
};

// Binds a port on one address or, given none, on all of IPv4 and IPv6.
// Throws std::runtime_error with a line for the user.
Socket open_listener(const std::optional<IpAddress>& address, std::uint16_t port,
                     bool shares_port = false);

}  // namespace penstock::net
