#pragma once

#include <string>
#include <vector>

#include "policy/snapshot.hpp"
#include "simulate/entry.hpp"

// What a config needs to know of each request, against what a log records.
namespace penstock::simulate {

// The headers that the config reads.
Contents wanted_by(const policy::Snapshot& snapshot);

// For each limit, in the config's order, what it needs and the log lacks: "header:x-api-key".
std::vector<std::vector<std::string>> find_lacks(const policy::Snapshot& snapshot,
                                                 const Contents& contents);

// Whether the log has what tells the config's clients apart.
bool tells_clients(const policy::Snapshot& snapshot, const Contents& contents);
// Whether a line that shows no known key is sure to be a stranger's.
bool tells_strangers(const policy::Snapshot& snapshot, const Contents& contents);

// Whether the log records this, spelled as find_lacks() spells it.
bool records(const Contents& contents, std::string_view need);

}  // namespace penstock::simulate
