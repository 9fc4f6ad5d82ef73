#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.hpp"

// Numbers and durations as people like to read them.
namespace penstock {

// "1,234,567"
std::string with_commas(std::uint64_t number);

// "1 line", "1,200 lines"
std::string pluralized(std::uint64_t number, std::string_view noun);

// "12.5%". It never rounds to 0% or to 100%.
std::string percent(std::uint64_t part, std::uint64_t whole);

// To three digits: "250 ms", "1.5 s", "2.4 h".
std::string approximate_text(Duration duration);

}  // namespace penstock
