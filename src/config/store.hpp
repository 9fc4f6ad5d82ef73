#pragma once

#include <optional>

#include "config/settings.hpp"
#include "config/value.hpp"

namespace penstock::config {

std::optional<shared::StoreSettings> read_store(Value value);

}  // namespace penstock::config
