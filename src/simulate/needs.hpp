#pragma once

#include <string>
#include <vector>

#include "admission/policy.hpp"
#include "logs/entry.hpp"

// What a config needs to know of each request, against what a log records.
namespace penstock::simulate {

// The headers that the config reads.
logs::Contents wanted_by(const admission::Policy& policy);

// For each limit, in the config's order, what it needs and the log lacks: "header:x-api-key".
std::vector<std::vector<std::string>> find_lacks(const admission::Policy& policy,
                                                 const logs::Contents& contents);

// Whether the log has what tells the config's clients apart.
bool tells_clients(const admission::Policy& policy, const logs::Contents& contents);
// Whether a line that shows no known key is sure to be a stranger's.
bool tells_strangers(const admission::Policy& policy, const logs::Contents& contents);

// Whether the log records this, spelled as find_lacks() spells it.
bool records(const logs::Contents& contents, std::string_view need);

}  // namespace penstock::simulate
