#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/loop.hpp"
#include "net/socket.hpp"

namespace penstock::net {

// Looks up one host name with getaddrinfo. Each lookup runs on its own thread, so one that hangs
// delays no other.
//
// We don't use c-ares because 1.18 (Debian 12) fails on names that glibc finds: it gives up when a
// search domain answers SERVFAIL or REFUSED, or on the "search ." that systemd-resolved writes.
class Resolver {
 public:
  struct Answer {
    std::vector<Endpoint> endpoints;
    // Set if the lookup failed.
    std::string error;
  };

  Resolver(Loop& loop, std::string host, std::uint16_t port, std::function<void(Answer)> on_answer);

  // Starts a lookup, unless one is in progress. The loop calls on_answer later, never from inside
  // this call and never after the Resolver is destroyed.
  void look_up();

 private:
  // Lookup threads hold a weak_ptr to this, because they can outlive the Resolver.
  struct State {
    std::function<void(Answer)> on_answer;
    bool in_progress = false;
  };

  Loop& loop_;
  std::string host_;
  std::uint16_t port_;
  std::shared_ptr<State> state_;
};

}  // namespace penstock::net
