#include "shared/script_protocol.hpp"

#include <algorithm>
#include <bit>

#include "limit/calendar.hpp"

namespace penstock::shared {
namespace {

using limit::Algorithm;
using limit::Units;

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(RunHeader) == 8 && sizeof(CounterOp) == 104, "the script expects no padding");

constexpr limit::Tick ticks_per_microsecond = 1000;

double microseconds(Duration duration) {
  return static_cast<double>(std::chrono::ceil<std::chrono::microseconds>(duration).count());
}

void add_calendar(CounterOp& op, const limit::Calendar& calendar, WallTime now) {
  const auto [end, length] = calendar.window_at(now);
  // The next window matters only if the op arrives in it, and is slow to look up.
  const bool ends_soon = end - now < std::chrono::minutes(1);
  const WallTime next_end = ends_soon ? calendar.window_at(end).end : end + length;
  op.window_start = microseconds((end - length).time_since_epoch());
  op.window_end = microseconds(end.time_since_epoch());
  op.next_window_end = microseconds(next_end.time_since_epoch());
}

}  // namespace

CounterOp CounterOp::of(const limit::DecisionEntry& entry, WallTime now) {
  const limit::Rule rule = entry.rule();
  const bool bans = entry.ban() > Duration();
  CounterOp op{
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
  if (rule.calendar != nullptr) add_calendar(op, *rule.calendar, now);
  return op;
}

CounterOp CounterOp::adjusted_to(Units units, std::int64_t charge_receipt,
                                 std::int64_t charge_epoch) const {
  CounterOp adjustment = *this;
  adjustment.cost = static_cast<double>(units) - cost;
  adjustment.unsettled = -unsettled;
  adjustment.receipt = static_cast<double>(charge_receipt);
  adjustment.epoch = static_cast<double>(charge_epoch);
  return adjustment;
}

void CounterReply::apply_to(limit::DecisionEntry& entry, std::size_t rank, std::size_t admitted,
                            SteadyTime received_at) {
  const limit::Tick tick = now.time_since_epoch().count();
  entry.result.as_of = {received_at, now};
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

void CounterReply::apply_read_to(limit::DecisionEntry& entry, SteadyTime received_at) {
  const limit::Tick tick = now.time_since_epoch().count();
  limit::advance(entry.rule(), cells, tick);
  banned_for = std::min(banned_for, entry.ban());
  const bool has_room =
      entry.can_ever_fit() && banned_for == Duration() &&
      limit::wait_for(entry.rule(), cells, entry.check.room_needed(), tick) == Duration();
  room = has_room ? 1 : 0;
  apply_to(entry, 0, 0, received_at);
}

std::int64_t CounterReply::receipt(const CounterOp& op, std::size_t later) const {
  if (op.is_lease()) return static_cast<std::int64_t>(op.receipt);
  const std::int64_t last = cells[0].time / ticks_per_microsecond;
  if (op.algorithm != Algorithm::token_bucket || op.quota == 0) return last;
  const double to_earn = static_cast<double>(later) * op.cost * op.period / op.quota;
  return last - static_cast<std::int64_t>(std::min(to_earn, static_cast<double>(last)));
}

ScriptReplyReader::ScriptReplyReader(std::string_view reply)
    : rest_(reply), now_(Duration(take<double>() * ticks_per_microsecond)) {}

template <class Number>
std::int64_t ScriptReplyReader::take() {
  Number number{};
  is_truncated_ = is_truncated_ || rest_.size() < sizeof number;
  if (is_truncated_) return 0;
  rest_.copy(reinterpret_cast<char*>(&number), sizeof number);
  rest_.remove_prefix(sizeof number);
  // Clamped, so that nothing overflows even if another program has written to the counter.
  const auto wide = static_cast<double>(number);
  return wide > 0 ? static_cast<std::int64_t>(std::min(wide, 8e15)) : 0;
}

void ScriptReplyReader::read(const CounterOp& op, CounterReply& reply) {
  reply.now = now_;
  reply.room = take<std::uint16_t>();
  const WallTime banned_until(Duration(take<double>() * ticks_per_microsecond));
  reply.banned_for = std::max(banned_until - now_, Duration());
  take<double>();  // What is unsettled concerns only the script.
  reply.epoch = take<double>();
  reply.cells.resize(op.width);
  for (limit::Cell& cell : reply.cells) {
    cell.time = take<double>() * ticks_per_microsecond;
    cell.units = take<double>();
  }
  // A bucket's progress is measured in time too.
  if (op.algorithm == Algorithm::token_bucket) reply.cells[1].units *= ticks_per_microsecond;
}

}  // namespace penstock::shared
