#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"

namespace penstock::logs {

struct Timestamp {
  WallTime time;
  bool is_in_whole_seconds = false;
};

// In UTC, by a strftime format.
std::string utc_text(WallTime time, const std::string& format = "%Y-%m-%d %H:%M:%S");

// How long a request took, as a number of units. Nothing for what is not plausible.
std::optional<Duration> parse_elapsed(std::string_view text, Duration unit);

// Reads `02/Jan/2027:15:04:05 +0100`, ISO 8601, and seconds, milliseconds, microseconds or
// nanoseconds since 1970; each with or without a fraction. A time without a zone is in UTC.
class TimestampParser {
 public:
  std::optional<Timestamp> parse(std::string_view text);

 private:
  std::optional<Timestamp> parse_date(std::string_view text);

  // cctz is slow, so it parses only when the minute changes. The seconds are read by hand.
  std::string minute_text_;
  std::string zone_text_;
  std::optional<WallTime> minute_;
};

}  // namespace penstock::logs
