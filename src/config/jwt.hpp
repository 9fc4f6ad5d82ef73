#pragma once

#include "admission/policy.hpp"
#include "config/value.hpp"
#include "upstream/settings.hpp"

namespace penstock::config {

// Reads `jwt`: one issuer, or a list of them.
void read_jwt(Value value, admission::Policy& policy, std::vector<upstream::FetchUrl>& key_sets);

}  // namespace penstock::config
