#pragma once

#include "admission/limit.hpp"
#include "config/value.hpp"

namespace penstock::config {

// Reads `cost`, `when` and `count_statuses`, leaving alone those that the map does not set.
void read_terms(const Map& map, const admission::Limit& limit, admission::Terms& terms);

}  // namespace penstock::config
