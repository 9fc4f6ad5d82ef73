#pragma once

#include <string>

#include "net/settings.hpp"

namespace penstock::admin {

struct AdminSettings {
  net::ListenerSettings listener;
  // Empty for none.
  std::string token;
  // If the port is taken, use any free one.
  bool may_change_port = false;
};

}  // namespace penstock::admin
