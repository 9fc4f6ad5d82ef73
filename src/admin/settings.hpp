#pragma once

#include <string>

#include "net/settings.hpp"

namespace penstock::admin {

struct AdminSettings {
  net::ListenerSettings listener;
  // Empty for none.
  std::string token;
  // If the port is taken, any other will do.
  bool may_move = false;
};

}  // namespace penstock::admin
