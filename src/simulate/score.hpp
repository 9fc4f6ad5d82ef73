#pragma once

#include <vector>

#include "simulate/ranking.hpp"
#include "simulate/replay.hpp"
#include "simulate/timeline.hpp"

namespace penstock::simulate {

struct LimitScore {
  const admission::Limit* limit;
  // What this limit had room for and what it had not, whatever other limits said.
  Timeline timeline;
  Ranking ranking;
  std::uint64_t requests = 0;
  std::uint64_t refused = 0;
  // Those for which `missing` stood in for the key.
  std::uint64_t keyless = 0;
};

// What became of the requests. The first four add up to all of them.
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
class Score final : public Replay::Observer {
 public:
  Score(const admission::Policy& policy, WallTime first);

  void on_decision(const logs::Entry& entry, const admission::RequestContext& context,
                   WallTime now) override;
  // Makes every timeline reach the log's end.
  void close(WallTime last);

  const Totals& totals() const { return totals_; }
  // In the config's order, and then the built-in limit.
  const std::vector<LimitScore>& limits() const { return limits_; }

 private:
  Totals totals_;
  std::vector<LimitScore> limits_;
};

}  // namespace penstock::simulate
