#pragma once

#include <array>
#include <string_view>

namespace penstock::admission {

// What became of a request.
enum class Outcome {
  allowed,
  limited,      // 429, or the route's own status
  no_route,     // 404
  too_large,    // 413
  bad_key,      // 400 for one that is given twice, or 415 for a body that cannot be searched
  missing_key,  // 401
  store_down,   // 503
  usage,        // A call to `usage_path`.
  undecided,    // So far. A request that ends so counts as abandoned.
  bad_request,  // 400
  overloaded,   // 503: no memory or connection was left to keep it until it was decided.
};

// As metrics and the access log have them.
inline constexpr auto outcome_names = std::to_array<std::string_view>(
    {"allowed", "limited", "no_route", "too_large", "bad_key", "missing_key", "store_down", "usage",
     "abandoned", "bad_request", "overloaded"});

}  // namespace penstock::admission
