#pragma once

#include <string>
#include <string_view>

#include "admission/policy.hpp"

namespace penstock::cli {

// Shell lines that, when pasted, run into this config's limits.
std::string demo_hints(const admission::Policy& policy, std::string_view base_url);

}  // namespace penstock::cli
