#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "base/time.hpp"

namespace penstock::limit {

// Its rules and its calendars. Once found, it lasts as long as the process, so anything may point
// at it. The system has a few hundred.
struct TimeZone;

// Null if the name is unknown. Safe from any thread.
const TimeZone* find_time_zone(const std::string& name);

// Days, weeks from Monday, or months, as the people of one time zone count them.
class Calendar {
 public:
  // The numbers are part of the handover's format.
  enum class Unit { day = 0, week = 1, month = 2 };

  struct Window {
    WallTime end;
    Duration length;
  };

  // Months begin on `reset_day`, from 1 to 31, or on their last day if they lack it. The zone is
  // UTC unless one is given.
  static const Calendar& of(Unit unit, const TimeZone* zone = nullptr, int reset_day = 1);

  // For a TimeZone, which has one of each.
  Calendar(const TimeZone& zone, Unit unit, int reset_day)
      : zone_(zone), unit_(unit), reset_day_(reset_day) {}

  // Safe from any thread.
  Window window_at(WallTime time) const;

  Unit unit() const { return unit_; }
  const TimeZone& zone() const { return zone_; }
  const std::string& zone_name() const;
  int reset_day() const { return reset_day_; }

 private:
  Window look_up(WallTime time) const;

  const TimeZone& zone_;
  Unit unit_;
  int reset_day_;
  // The window last asked for, its end and length in seconds packed so that they change together.
  mutable std::atomic<std::int64_t> latest_ = 0;
};

// When a day and a month begin, for a limit or for one client.
struct BillingCycle {
  const TimeZone* zone = nullptr;
  std::optional<int> reset_day;

  // What it leaves unset stays as in `base`.
  const Calendar& apply_to(const Calendar& base) const {
    return Calendar::of(base.unit(), zone != nullptr ? zone : &base.zone(),
                        reset_day.value_or(base.reset_day()));
  }
};

}  // namespace penstock::limit
