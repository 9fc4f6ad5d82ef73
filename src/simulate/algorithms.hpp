#pragma once

#include <array>
#include <string_view>

#include "admission/policy.hpp"

// The rate algorithms, any of which can replace another in a replay.
namespace penstock::simulate {

struct NamedAlgorithm {
  limit::Algorithm algorithm;
  std::string_view name;
};

inline constexpr std::array rate_algorithms{
    NamedAlgorithm{limit::Algorithm::fixed_window, "fixed-window"},
    NamedAlgorithm{limit::Algorithm::sliding_window, "sliding-window"},
    NamedAlgorithm{limit::Algorithm::token_bucket, "token-bucket"}};

// Its name in the config.
std::string_view name_of(limit::Algorithm algorithm);

// Gives this algorithm, with its defaults, to every rate limit that has another.
void switch_algorithm(admission::Policy& policy, limit::Algorithm algorithm);

}  // namespace penstock::simulate
