#include "handover/listen_sockets.hpp"

#include <boost/json/object.hpp>
#include <ranges>

#include "handover/numbers.hpp"
#include "net/acceptor.hpp"

namespace penstock::handover {

void ListenSockets::inherit(const boost::json::array& listeners) {
  for (const boost::json::value& entry : listeners) {
    inherited_.emplace_back(
        Address{IpAddress::parse(entry.at("ip").as_string()),
                number_as<std::uint16_t>(entry.at("port")), entry.at("is_admin").as_bool()},
        net::Socket::inherit(number_as<int>(entry.at("descriptor"))));
  }
}

net::Socket ListenSockets::open(const Address& address, bool may_move) {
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

net::Socket ListenSockets::find_or_bind(const Address& address) {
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

boost::json::array ListenSockets::to_json() const {
  boost::json::array listeners;
  for (const auto& [address, descriptor] : opened_) {
    listeners.push_back(boost::json::object{{"ip", address.ip ? address.ip->to_string() : ""},
                                            {"port", address.port},
                                            {"is_admin", address.is_admin},
                                            {"descriptor", descriptor}});
  }
  return listeners;
}

std::vector<int> ListenSockets::descriptors() const {
  return opened_ | std::views::values | std::ranges::to<std::vector>();
}

}  // namespace penstock::handover
