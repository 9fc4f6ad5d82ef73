#pragma once

#include <boost/json/array.hpp>
#include <optional>
#include <vector>

#include "net/socket.hpp"

namespace penstock::handover {

// The listening sockets of this process, and those that it was handed and has yet to use.
class ListenSockets {
 public:
  // As the config gives it.
  struct Address {
    std::optional<IpAddress> ip;
    std::uint16_t port = 0;
    bool is_admin = false;

    friend bool operator==(const Address&, const Address&) = default;
  };

  // From the old process's to_json().
  void inherit(const boost::json::array& listeners);
  // The old process's socket for this address, or else a new one. Throws std::runtime_error with a
  // line for the user. With `may_move`, any port will do if that one is taken.
  net::Socket open(const Address& address, bool may_move = false);
  void close_unused() { inherited_.clear(); }

  // Of those that open() has returned, which must still be open.
  boost::json::array to_json() const;
  std::vector<int> descriptors() const;

 private:
  net::Socket find_or_bind(const Address& address);

  std::vector<std::pair<Address, net::Socket>> inherited_;
  std::vector<std::pair<Address, int>> opened_;
};

}  // namespace penstock::handover
