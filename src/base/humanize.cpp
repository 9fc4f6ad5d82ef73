#include "base/humanize.hpp"

#include <algorithm>
#include <array>
#include <format>

namespace penstock {

std::string with_commas(std::uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return std::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

std::string pluralized(std::uint64_t number, std::string_view noun) {
  return std::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string percent(std::uint64_t part, std::uint64_t whole) {
  if (part == 0) return "0%";
  if (part == whole) return "100%";
  const double share = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return share < 0.1 ? "<0.1%" : std::format("{:.1f}%", std::min(share, 99.9));
}

std::string approximate_text(Duration duration) {
  using namespace std::chrono;
  using Scale = std::pair<Duration, const char*>;
  constexpr std::array scales{Scale{days(1), "d"}, Scale{hours(1), "h"}, Scale{minutes(1), "min"},
                              Scale{seconds(1), "s"}, Scale{milliseconds(1), "ms"}};
  const auto& [length, name] = *std::find_if(
      scales.begin(), scales.end() - 1, [&](const Scale& unit) { return duration >= unit.first; });
  const double count = static_cast<double>(duration.count()) / static_cast<double>(length.count());
  return count < 100 ? std::format("{:.3g} {}", count, name)
                     : std::format("{:.0f} {}", count, name);
}

}  // namespace penstock
