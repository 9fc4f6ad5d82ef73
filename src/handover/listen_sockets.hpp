#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <optional>
#include <ranges>
#include <vector>

#include "handover/numbers.hpp"
#include "net/acceptor.hpp"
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
  void inherit(const boost::json::array& listeners) {
    for (const boost::json::value& entry : listeners) {
      inherited_.emplace_back(
          Address{IpAddress::parse(entry.at("ip").as_string()),
                  number_as<std::uint16_t>(entry.at("port")), entry.at("is_admin").as_bool()},
          net::Socket::inherit(number_as<int>(entry.at("descriptor"))));
    }
  }

  // The old process's socket for this address, or else a new one. Throws std::runtime_error with a
  // line for the user. With `may_move`, any port will do if that one is taken.
  net::Socket open(const Address& address, bool may_move = false) {
    net::Socket socket;
    try {
      socket = find_or_bind(address);
    } catch (const std::runtime_error&) {
      if (!may_move) throw;
      socket = net::open_listener(address.ip, 0);
    }
    opened_.emplace_back(address, socket.descriptor());
    return socket;
  }

  void close_unused() { inherited_.clear(); }

  // Of those that open() has returned, which must still be open.
  boost::json::array to_json() const {
    boost::json::array listeners;
    for (const auto& [address, descriptor] : opened_) {
      listeners.push_back(boost::json::object{{"ip", address.ip ? address.ip->to_string() : ""},
                                              {"port", address.port},
                                              {"is_admin", address.is_admin},
                                              {"descriptor", descriptor}});
    }
    return listeners;
  }

  std::vector<int> descriptors() const {
    return opened_ | std::views::values | std::ranges::to<std::vector>();
  }

 private:
  net::Socket find_or_bind(const Address& address) {
    for (auto& [its_address, socket] : inherited_) {
      if (socket && its_address == address) return std::move(socket);
    }
    // As when 127.0.0.1:80 becomes every interface: both sockets have to listen for a moment.
    const auto share_port = [&](bool shares) {
      bool is_ours = false;
      for (const net::Socket& socket : inherited_ | std::views::values) {
        if (!socket || socket.local_endpoint().port() != address.port) continue;
        socket.set_shares_port(shares);
        is_ours = true;
      }
      return is_ours;
    };
    try {
      net::Socket socket = net::open_listener(address.ip, address.port, share_port(true));
      share_port(false);
      return socket;
    } catch (const std::runtime_error&) {
      share_port(false);
      throw;
    }
  }

  std::vector<std::pair<Address, net::Socket>> inherited_;
  std::vector<std::pair<Address, int>> opened_;
};

}  // namespace penstock::handover
