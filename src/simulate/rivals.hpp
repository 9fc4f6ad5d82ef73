#pragma once

#include <array>
#include <string_view>

#include "admission/policy.hpp"

// The algorithms that can stand in for one another.
namespace penstock::simulate {

struct Rival {
  limit::Algorithm algorithm;
  std::string_view name;
};

inline constexpr std::array rivals{Rival{limit::Algorithm::fixed_window, "fixed-window"},
                                   Rival{limit::Algorithm::sliding_window, "sliding-window"},
                                   Rival{limit::Algorithm::token_bucket, "token-bucket"}};

// As the config spells it.
std::string_view name_of(limit::Algorithm algorithm);

// Gives this algorithm, with its defaults, to every rate limit that has another.
void switch_algorithm(admission::Policy& policy, limit::Algorithm algorithm);

}  // namespace penstock::simulate
