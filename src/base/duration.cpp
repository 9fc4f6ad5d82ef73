#include "base/duration.hpp"

#include <array>
#include <format>

#include "base/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

struct DurationUnit {
  Duration length;
  std::string_view symbol;
  std::string_view name;
  std::array<std::string_view, 3> aliases;
};

constexpr Duration month = 30 * 24h;
constexpr Duration max_duration = 3660 * 24h;
constexpr auto units = std::to_array<DurationUnit>({
    {7 * 24h, "week", "week", {"w", "wk"}},
    {24h, "day", "day", {"d"}},
    {1h, "h", "hour", {"hr", "hrs"}},
    {1min, "min", "minute", {"m", "mins"}},
    {1s, "s", "second", {"sec", "secs"}},
    {1ms, "ms", "millisecond", {"msec"}},
});

std::optional<Duration> length_of(std::string_view name) {
  const std::string_view singular = name.ends_with('s') ? name.substr(0, name.size() - 1) : name;
  if (singular == "month" || name == "mo") return month;
  for (const DurationUnit& unit : units) {
    if (name == unit.symbol || singular == unit.name ||
        (!name.empty() && std::ranges::contains(unit.aliases, name))) {
      return unit.length;
    }
  }
  return std::nullopt;
}

const DurationUnit& unit_for(Duration duration) {
  if (duration == Duration()) return units[units.size() - 2];
  const auto divides = [&](const DurationUnit& unit) { return duration % unit.length == 0s; };
  return *std::ranges::find_if(units.begin(), units.end() - 1, divides);
}

double count_of(Duration duration, const DurationUnit& unit) {
  return std::chrono::duration<double, std::nano>(duration) / unit.length;
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  text = trim(text);
  if (text == "0") return Duration();
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const auto count = parse_number<double>(digits);
  const auto unit = length_of(to_lower(trim(text.substr(digits.size()))));
  if (!count || !unit || *count * *unit > max_duration) return std::nullopt;
  return std::chrono::round<std::chrono::microseconds>(*count * *unit);
}

std::string short_text(Duration duration) {
  const DurationUnit& unit = unit_for(duration);
  return std::format("{:.15g}{}", count_of(duration, unit), unit.symbol);
}

std::string long_text(Duration duration) {
  const DurationUnit& unit = unit_for(duration);
  return std::format("{:.15g} {}{}", count_of(duration, unit), unit.name,
                     duration == unit.length ? "" : "s");
}

}  // namespace penstock
