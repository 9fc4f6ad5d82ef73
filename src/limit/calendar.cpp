#include "limit/calendar.hpp"

#include <cctz/civil_time.h>
#include <cctz/time_zone.h>

#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include <algorithm>

namespace penstock::limit {
namespace {

using std::chrono::seconds;

constexpr int length_bits = 24;

cctz::civil_day reset_in(cctz::civil_month month, int reset_day) {
  const cctz::civil_day last = cctz::civil_day(month + 1) - 1;
  return std::min(cctz::civil_day(month) + (reset_day - 1), last);
}

// The first day of the window that comes `later` windows after the one that holds `day`.
cctz::civil_day first_day(Calendar::Unit unit, int reset_day, cctz::civil_day day, int later) {
  if (unit == Calendar::Unit::day) return day + later;
  if (unit == Calendar::Unit::week) {
    return cctz::prev_weekday(day + 1, cctz::weekday::monday) + 7 * later;
  }
  cctz::civil_month month(day);
  if (day < reset_in(month, reset_day)) --month;
  return reset_in(month + later, reset_day);
}

}  // namespace

struct TimeZone {
  TimeZone(std::string its_name, cctz::time_zone its_rules)
      : name(std::move(its_name)), rules(its_rules) {
    calendars.emplace_back(*this, Calendar::Unit::day, 1);
    calendars.emplace_back(*this, Calendar::Unit::week, 1);
    for (int day = 1; day <= 31; ++day) calendars.emplace_back(*this, Calendar::Unit::month, day);
  }

  std::string name;
  cctz::time_zone rules;
  std::deque<Calendar> calendars;
};

const TimeZone* find_time_zone(const std::string& name) {
  // cctz would take a path too, and read whatever file is there.
  if (name.empty() || name.front() == '/' || name.find_first_of(".:") != std::string::npos) {
    return nullptr;
  }
  cctz::time_zone rules;
  if (!cctz::load_time_zone(name, &rules)) return nullptr;
  static std::mutex mutex;
  static std::map<std::string, TimeZone> zones;
  const std::lock_guard lock(mutex);
  return &zones.try_emplace(name, name, rules).first->second;
}

const Calendar& Calendar::of(Unit unit, const TimeZone* zone, int reset_day) {
  if (zone == nullptr) zone = find_time_zone("UTC");
  return zone->calendars.at(std::to_underlying(unit) + (unit == Unit::month ? reset_day - 1 : 0));
}

const std::string& Calendar::zone_name() const { return zone_.name; }

Calendar::Window Calendar::window_at(WallTime time) const {
  const std::int64_t packed = latest_.load(std::memory_order_relaxed);
  Window window{WallTime(seconds(packed >> length_bits)),
                seconds(packed & ((1 << length_bits) - 1))};
  if (time < window.end && time >= window.end - window.length) return window;

  window = look_up(time);
  latest_.store(
      (window.end.time_since_epoch() / seconds(1)) << length_bits | window.length / seconds(1),
      std::memory_order_relaxed);
  return window;
}

Calendar::Window Calendar::look_up(WallTime time) const {
  const cctz::civil_day today(cctz::convert(time, zone_.rules));
  const auto start = [&](int later) -> WallTime {
    return cctz::convert(cctz::civil_second(first_day(unit_, reset_day_, today, later)),
                         zone_.rules);
  };
  // Where clocks go back across midnight, yesterday's date shows again after today has begun.
  const int current = start(1) <= time ? 1 : 0;
  const WallTime end = start(current + 1);
  return {end, end - start(current)};
}

}  // namespace penstock::limit
