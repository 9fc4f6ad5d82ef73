#pragma once

#include <vector>

#include "config/settings.hpp"
#include "config/value.hpp"

namespace penstock::config {

// Reads `listen`.
std::vector<net::ListenerSettings> read_listeners(Value listen);

// Reads `admin`.
std::optional<admin::AdminSettings> read_admin(Value admin,
                                               const std::vector<net::ListenerSettings>& others);

}  // namespace penstock::config
