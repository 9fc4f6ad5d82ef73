#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "identity/jwt_key.hpp"

namespace penstock::identity {

// The public signing keys in a JSON Web Key Set (RFC 7517). Entries of other kinds are left out.
// Absent if the text is no such set.
std::optional<std::vector<JwtKey>> read_key_set(std::string_view text);

}  // namespace penstock::identity
