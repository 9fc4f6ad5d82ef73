#include "simulate/replay_stats.hpp"

#include <algorithm>
#include <tuple>

namespace penstock::simulate {

void LimitStats::record_refusal(const RefusedKey& caller) {
  ++refused;
  if (auto& entry = ranking.add(caller.key); entry.count == 1) entry.payload = caller;
}

std::vector<LimitStats::Ranking::Entry> LimitStats::most_refused(std::size_t count) const {
  std::vector<Ranking::Entry> top(std::min(count, ranking.entries().size()));
  const auto rank = [](const Ranking::Entry& entry) {
    const logs::LineLocation& location = entry.payload.location;
    return std::tuple(-static_cast<std::int64_t>(entry.count), location.file, location.line);
  };
  std::ranges::partial_sort_copy(ranking.entries(), top, {}, rank, rank);
  return top;
}

ReplayStats::ReplayStats(const admission::Policy& policy, WallTime first) {
  for (const admission::Limit* limit : policy.every_limit()) {
    limits_.push_back({limit, Timeline(first)});
  }
}

void ReplayStats::on_decision(const logs::LogEntry& entry, const admission::RequestContext& context,
                              WallTime now) {
  using admission::Outcome;
  switch (context.outcome) {
    case Outcome::limited: ++totals_.refused; break;
    case Outcome::no_route: ++totals_.unrouted; break;
    case Outcome::allowed:
    case Outcome::usage:
      ++totals_.admitted;
      if (now > entry.time) ++totals_.delayed;
      totals_.longest_delay = std::max(totals_.longest_delay, now - entry.time);
      break;
    default: ++totals_.rejected;
  }

  for (const auto& [matched, decided] : context.limits()) {
    LimitStats& stats = limits_[matched.limit->position];
    Bar& bar = stats.timeline.at(entry.time);
    ++stats.requests;
    if (matched.label.key_was_missing) ++stats.keyless;
    if (decided.result.lacked_room) {
      ++bar.refused;
      stats.record_refusal({decided.result.key, matched.label, entry.location});
    } else {
      ++bar.admitted;
    }
  }
}

}  // namespace penstock::simulate
