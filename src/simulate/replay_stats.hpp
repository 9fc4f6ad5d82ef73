#pragma once

#include <vector>

#include "base/top_n.hpp"
#include "simulate/replay.hpp"
#include "simulate/timeline.hpp"

namespace penstock::simulate {

struct RefusedKey {
  Digest key;
  identity::KeyLabel label;
  // A line that has this key.
  logs::LineLocation location;
};

struct LimitStats {
  static constexpr std::uint32_t max_callers = 100'000;
  using Ranking = TopN<RefusedKey, max_callers>;

  void record_refusal(const RefusedKey& caller);
  // Callers with equal counts are in the order of the log.
  std::vector<Ranking::Entry> most_refused(std::size_t count) const;

  const admission::Limit* limit;
  // This limit's own decisions, whatever other limits decided.
  Timeline timeline;
  Ranking ranking;
  std::uint64_t requests = 0;
  std::uint64_t refused = 0;
  // Requests that had no key, so that the limit's `missing` applied.
  std::uint64_t keyless = 0;
};

// The outcomes of the requests. The first four add up to all of them.
struct Totals {
  std::uint64_t admitted = 0;
  std::uint64_t refused = 0;
  std::uint64_t unrouted = 0;
  // For a key that is missing or given twice.
  std::uint64_t rejected = 0;

  // Of the admitted, those that `max_wait` or `jitter` held.
  std::uint64_t delayed = 0;
  Duration longest_delay{};

  std::uint64_t requests() const { return admitted + refused + unrouted + rejected; }
};

// Counts what a replay decides.
class ReplayStats final : public Replay::Observer {
 public:
  ReplayStats(const admission::Policy& policy, WallTime first);

  void on_decision(const logs::LogEntry& entry, const admission::RequestContext& context,
                   WallTime now) override;
  // Makes every timeline reach the log's end.
  void close(WallTime last) {
    for (LimitStats& stats : limits_) stats.timeline.at(last);
  }

  const Totals& totals() const { return totals_; }
  // In the config's order, and then the built-in limit.
  const std::vector<LimitStats>& limits() const { return limits_; }

 private:
  Totals totals_;
  std::vector<LimitStats> limits_;
};

}  // namespace penstock::simulate
