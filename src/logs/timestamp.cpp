#include "logs/timestamp.hpp"

#include <cctz/time_zone.h>

#include <format>

#include "base/text.hpp"

namespace penstock::logs {
namespace {

using std::chrono::seconds;

// The years 1973 to 2099. Within them, the size of a number tells its unit, and no sum overflows.
constexpr std::int64_t first_second = 100'000'000;
constexpr std::int64_t last_second = 4'102'444'800;

// Takes ".123" or ",123" off the front, as that part of the unit.
std::optional<Duration> take_fraction(std::string_view& text, Duration unit) {
  if (!text.starts_with('.') && !text.starts_with(',')) return std::nullopt;
  Duration fraction{};
  for (text.remove_prefix(1); !text.empty() && text[0] >= '0' && text[0] <= '9';
       text.remove_prefix(1)) {
    fraction += (unit /= 10) * (text[0] - '0');
  }
  return fraction;
}

std::optional<Timestamp> parse_epoch(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find('.'));
  const auto count = parse_number<std::int64_t>(digits);
  text.remove_prefix(digits.size());
  for (Duration unit = seconds(1); count && unit > Duration(); unit /= 1000) {
    const std::int64_t second = *count / (seconds(1) / unit);
    if (second < first_second || second >= last_second) continue;
    const auto fraction = take_fraction(text, unit);
    if (!text.empty()) break;
    return Timestamp{WallTime(*count * unit + fraction.value_or(Duration())),
                     !fraction && unit == seconds(1)};
  }
  return std::nullopt;
}

// Some JSON tools rewrite a large number as 1.7989e9.
std::optional<Timestamp> parse_scientific(std::string_view text) {
  const auto number = parse_number<double>(text);
  return number ? parse_epoch(std::format("{:.6f}", *number)) : std::nullopt;
}

std::optional<WallTime> parse_minute(const std::string& minute, const std::string& zone) {
  for (const std::string day : {"%d/%b/%Y:", "%Y-%m-%dT", "%Y-%m-%d ", "%Y/%m/%d "}) {
    cctz::time_point<cctz::seconds> time;
    if (!cctz::parse(day + (zone.empty() ? "%H:%M" : "%H:%M %Ez"), minute + zone,
                     cctz::utc_time_zone(), &time)) {
      continue;
    }
    const std::int64_t second = time.time_since_epoch().count();
    if (second >= first_second && second < last_second) return WallTime(seconds(second));
  }
  return std::nullopt;
}

}  // namespace

std::optional<Timestamp> TimestampParser::parse(std::string_view text) {
  if (text.contains(':')) return parse_date(text);
  const auto stamp = parse_epoch(text);
  return stamp ? stamp : parse_scientific(text);
}

std::optional<Timestamp> TimestampParser::parse_date(std::string_view text) {
  const bool starts_with_day = text.size() > 2 && text[2] == '/';
  const std::string_view minute = text.substr(
      0, starts_with_day ? sizeof "02/Jan/2027:15:04" - 1 : sizeof "2027-01-02T15:04" - 1);
  text.remove_prefix(minute.size());
  if (text.size() < 3 || text[0] != ':') return std::nullopt;
  const auto second = parse_number<unsigned>(text.substr(1, 2));
  text.remove_prefix(3);
  const auto fraction = take_fraction(text, seconds(1));

  if (minute != minute_text_ || text != zone_text_) {
    minute_text_ = minute;
    zone_text_ = text;
    minute_ = parse_minute(minute_text_, zone_text_);
  }
  if (!minute_ || !second || *second > 60) return std::nullopt;
  return Timestamp{*minute_ + seconds(*second) + fraction.value_or(Duration()), !fraction};
}

std::string utc_text(WallTime time, const std::string& format) {
  return cctz::format(format, time, cctz::utc_time_zone());
}

std::optional<Duration> parse_elapsed(std::string_view text, Duration unit) {
  const auto length =
      std::chrono::duration<double, std::nano>(unit) * parse_number<double>(text).value_or(-1);
  const bool is_plausible = length.count() >= 0 && length < std::chrono::days(365);
  return is_plausible ? std::optional(std::chrono::round<Duration>(length)) : std::nullopt;
}

}  // namespace penstock::logs
