#pragma once

#include <string>
#include <vector>

#include "admission/policy.hpp"
#include "logs/log_entry.hpp"

// What a config needs to know about each request, compared with what a log records.
namespace penstock::simulate {

// A part of a request or response that a limit reads.
struct Need {
  // Where a log may record it.
  enum class Field { never, always, header, address, query, status, duration };

  bool is_in(const logs::LogSchema& schema) const;
  friend auto operator<=>(const Need&, const Need&) = default;

  // As the report shows it: "header:x-api-key".
  std::string text;
  Field field = Field::never;
  // The name of the logs::Column, for a header.
  std::string column;
};

// A column for each header that the config reads.
logs::LogSchema schema_for(const admission::Policy& policy);

// For each limit, in the config's order, what it needs and the log lacks.
using UnmetNeeds = std::vector<std::vector<Need>>;
UnmetNeeds find_unmet_needs(const admission::Policy& policy, const logs::LogSchema& schema);

// Whether the log has at least one of the sources of clients' keys.
bool identifies_clients(const admission::Policy& policy, const logs::LogSchema& schema);
// Whether a line with no known key is sure to be from an unknown caller.
bool identifies_unknown_callers(const admission::Policy& policy, const logs::LogSchema& schema);

}  // namespace penstock::simulate
