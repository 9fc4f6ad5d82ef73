#include "shared/order.hpp"

#include <algorithm>
#include <bit>

#include "limit/calendar.hpp"

namespace penstock::shared {
namespace {

using limit::Algorithm;
using limit::Units;

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(RunHead) == 8 && sizeof(Order) == 104, "the script expects no padding");

constexpr limit::Tick ticks_per_microsecond = 1000;

double microseconds(Duration duration) {
  return static_cast<double>(std::chrono::ceil<std::chrono::microseconds>(duration).count());
}

void add_calendar(Order& order, const limit::Calendar& calendar, WallTime now) {
  const auto [end, length] = calendar.window_at(now);
  // The next window matters only if the order arrives in it, and is slow to look up.
  const bool ends_soon = end - now < std::chrono::minutes(1);
  const WallTime next_end = ends_soon ? calendar.window_at(end).end : end + length;
  order.opens = microseconds((end - length).time_since_epoch());
  order.closes = microseconds(end.time_since_epoch());
  order.next_closes = microseconds(next_end.time_since_epoch());
}

}  // namespace

Order Order::of(const limit::DecisionEntry& entry, WallTime now) {
  const limit::Rule rule = entry.rule();
  const bool bans = entry.ban() > Duration();
  Order order{
      .algorithm = rule.shape.algorithm,
      .width = static_cast<std::uint8_t>(limit::width_of(rule.shape)),
      .follows_clock = rule.shape.follows_clock,
      .dry_run = entry.check.dry_run,
      .earns_ban = bans,
      .period = microseconds(rule.shape.period),
      .quota = static_cast<double>(rule.quota),
      .capacity = static_cast<double>(rule.capacity),
      .cost = static_cast<double>(entry.charge.cost),
      .needed = static_cast<double>(entry.check.room_needed()),
      .unsettled = static_cast<double>(bans && entry.charge.provisional ? entry.charge.cost : 0),
      .ban = microseconds(entry.ban())};
  if (rule.calendar != nullptr) add_calendar(order, *rule.calendar, now);
  return order;
}

Order Order::settled_on(Units units, std::int64_t charge_receipt, std::int64_t charge_epoch) const {
  Order adjustment = *this;
  adjustment.cost = static_cast<double>(units) - cost;
  adjustment.unsettled = -unsettled;
  adjustment.receipt = static_cast<double>(charge_receipt);
  adjustment.epoch = static_cast<double>(charge_epoch);
  return adjustment;
}

void append(std::string& program, const RunHead& head) {
  program.append(reinterpret_cast<const char*>(&head), sizeof head);
}

void append(std::string& program, const Order& order) {
  program.append(reinterpret_cast<const char*>(&order), sizeof order);
}

void Answer::fill_in(limit::DecisionEntry& entry, std::size_t rank, std::size_t admitted,
                     SteadyTime heard) {
  const limit::Tick tick = now.time_since_epoch().count();
  entry.result.as_of = {heard, now};
  entry.result.lacked_room = room <= std::min(rank, admitted);
  entry.result.charged = rank < admitted && !entry.result.lacked_room;
  entry.result.banned = false;
  entry.charge.epoch = epoch;
  entry.result.usage = limit::usage_of(entry.rule(), cells, tick);
  entry.result.wait = {};
  if (entry.result.charged) {
    // Each request sees the counter as it was before those that came after it.
    entry.add_to_usage(-entry.charge.cost *
                       static_cast<Units>(std::min(admitted, room) - 1 - rank));
  } else if (!entry.can_ever_fit()) {
    entry.result.wait = limit::never;
  } else if (!entry.check.is_concurrency()) {
    entry.result.wait = limit::wait_for(entry.rule(), cells, entry.check.room_needed(), tick);
  }
  if (entry.result.lacked_room && entry.ban() > Duration() && banned_for > Duration()) {
    entry.apply_ban(banned_for);
  }
}

void Answer::fill_in_reading(limit::DecisionEntry& entry, SteadyTime heard) {
  const limit::Tick tick = now.time_since_epoch().count();
  limit::advance(entry.rule(), cells, tick);
  banned_for = std::min(banned_for, entry.ban());
  const bool has_room =
      entry.can_ever_fit() && banned_for == Duration() &&
      limit::wait_for(entry.rule(), cells, entry.check.room_needed(), tick) == Duration();
  room = has_room ? 1 : 0;
  fill_in(entry, 0, 0, heard);
}

std::int64_t Answer::receipt(const Order& order, std::size_t later) const {
  if (order.is_lease()) return static_cast<std::int64_t>(order.receipt);
  const std::int64_t last = cells[0].time / ticks_per_microsecond;
  if (order.algorithm != Algorithm::token_bucket || order.quota == 0) return last;
  const double to_earn = static_cast<double>(later) * order.cost * order.period / order.quota;
  return last - static_cast<std::int64_t>(std::min(to_earn, static_cast<double>(last)));
}

ReplyReader::ReplyReader(std::string_view reply)
    : rest_(reply), now_(Duration(take<double>() * ticks_per_microsecond)) {}

template <class Number>
std::int64_t ReplyReader::take() {
  Number number{};
  ran_short_ = ran_short_ || rest_.size() < sizeof number;
  if (ran_short_) return 0;
  rest_.copy(reinterpret_cast<char*>(&number), sizeof number);
  rest_.remove_prefix(sizeof number);
  // Whatever else has written to a counter, what is read here overflows nothing.
  const auto wide = static_cast<double>(number);
  return wide > 0 ? static_cast<std::int64_t>(std::min(wide, 8e15)) : 0;
}

void ReplyReader::read(const Order& order, Answer& answer) {
  answer.now = now_;
  answer.room = take<std::uint16_t>();
  const WallTime banned_until(Duration(take<double>() * ticks_per_microsecond));
  answer.banned_for = std::max(banned_until - now_, Duration());
  take<double>();  // What is unsettled concerns only the script.
  answer.epoch = take<double>();
  answer.cells.resize(order.width);
  for (limit::Cell& cell : answer.cells) {
    cell.time = take<double>() * ticks_per_microsecond;
    cell.units = take<double>();
  }
  // A bucket's progress is measured in time too.
  if (order.algorithm == Algorithm::token_bucket) answer.cells[1].units *= ticks_per_microsecond;
}

}  // namespace penstock::shared
