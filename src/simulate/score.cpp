#include "simulate/score.hpp"

#include <algorithm>

namespace penstock::simulate {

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

  for (std::size_t index = 0; index < context.match.limits.size(); ++index) {
    const admission::MatchedLimit& matched = context.match.limits[index];
    const limit::CounterResult& result = context.decision.entries[index].result;
    LimitScore& score = limits_[matched.limit->position];
    Bar& bar = score.timeline.at(entry.time);
    ++score.requests;
    if (matched.label.key_was_missing) ++score.keyless;
    if (result.lacked_room) {
      ++bar.refused;
      ++score.refused;
      score.ranking.add(result.key, matched, entry.place);
    } else {
      ++bar.admitted;
    }
  }
}

void Score::close(WallTime last) {
  for (LimitScore& score : limits_) score.timeline.at(last);
}

}  // namespace penstock::simulate
