#include "simulate/score.hpp"

#include <algorithm>
#include <tuple>

namespace penstock::simulate {

void LimitScore::record_refusal(const RefusedKey& caller) {
  ++refused;
  if (auto& entry = ranking.add(caller.key); entry.count == 1) entry.payload = caller;
}

std::vector<LimitScore::Ranking::Entry> LimitScore::most_refused(std::size_t count) const {
  std::vector<Ranking::Entry> top(std::min(count, ranking.entries().size()));
  const auto rank = [](const Ranking::Entry& entry) {
    const logs::Place& place = entry.payload.place;
    return std::tuple(-static_cast<std::int64_t>(entry.count), place.file, place.line);
  };
  std::ranges::partial_sort_copy(ranking.entries(), top, {}, rank, rank);
  return top;
}

Score::Score(const admission::Policy& policy, WallTime first) {
  for (const admission::Limit* limit : policy.every_limit()) {
    limits_.push_back({limit, Timeline(first)});
  }
}

void Score::on_decision(const logs::Entry& entry, const admission::RequestContext& context,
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
    LimitScore& score = limits_[matched.limit->position];
    Bar& bar = score.timeline.at(entry.time);
    ++score.requests;
    if (matched.label.key_was_missing) ++score.keyless;
    ++(decided.result.lacked_room ? bar.refused : bar.admitted);
    if (decided.result.lacked_room) {
      score.record_refusal({decided.result.key, matched.label, entry.place});
    }
  }
}

void Score::close(WallTime last) {
  for (LimitScore& score : limits_) score.timeline.at(last);
}

}  // namespace penstock::simulate
