#pragma once

#include <optional>
#include <string_view>

#include "base/ip.hpp"

namespace penstock::net {

// The header in which a TCP balancer gives the client's address: HAProxy's PROXY protocol.
struct ProxyHeader {
  enum class State { incomplete, invalid, complete };

  State state = State::incomplete;
  std::size_t size = 0;
  // Absent for the balancer's own connections, such as health checks.
  std::optional<IpAddress> client;
};

// Reads version 1 or 2 from the start of `bytes`. The format bounds it at 16 bytes plus 64 KiB.
ProxyHeader read_proxy_header(std::string_view bytes);

}  // namespace penstock::net
