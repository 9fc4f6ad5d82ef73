#pragma once

#include "config/value.hpp"
#include "policy/snapshot.hpp"

namespace penstock::config {

// Reads `jwt`: one issuer, or a list of them.
void read_jwt(Value value, policy::Snapshot& snapshot);

}  // namespace penstock::config
