#pragma once

#include <memory>
#include <optional>

#include "base/ip.hpp"
#include "tls/context.hpp"

namespace penstock::net {

struct ListenerSettings {
  // Absent for every interface, IPv4 and IPv6.
  std::optional<IpAddress> address;
  // 0 lets the kernel choose.
  std::uint16_t port = 0;
  bool proxy_protocol = false;
  std::shared_ptr<const tls::ServerContext> tls;
};

}  // namespace penstock::net
