#pragma once

#include <optional>

#include "admission/limit.hpp"
#include "config/value.hpp"

namespace penstock::config {

// Reads `rate` or `concurrency`, and `burst`, into a limit that has its algorithm. Returns whether
// they give every plan an allowance, as opposed to only those that they name.
bool read_allowances(const Map& map, admission::Limit& limit);

// Reads a client's own rate for the limit, given what its plan would allow.
std::optional<limit::Allowance> read_client_rate(Value value, const admission::Limit& limit,
                                                 const limit::Allowance& planned);

}  // namespace penstock::config
