#pragma once

#include <vector>

#include "admission/counter_lookup.hpp"
#include "admission/matcher.hpp"
#include "base/top_n.hpp"

namespace penstock::telemetry {

// A key as it was last seen.
struct RankedKey : admission::KeyInfo {
  // In this period and the one before. Never more than the true count.
  std::uint64_t count = 0;
};

// A limit's most frequent keys in this period and the one before.
class TopKeys {
 public:
  static constexpr Duration period = std::chrono::minutes(5);

  void add(const admission::MatchedLimit& matched, const Digest& key, SteadyTime now);
  // In no order.
  std::vector<RankedKey> recent(SteadyTime now);

 private:
  struct TrackedKey : admission::KeyInfo {
    std::uint64_t previous_period_count = 0;
  };

  void start_period(SteadyTime now);

  TopN<TrackedKey, 256> keys_;
  SteadyTime period_end_ = SteadyTime::min();
};

}  // namespace penstock::telemetry
