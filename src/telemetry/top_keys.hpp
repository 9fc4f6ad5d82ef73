#pragma once

#include <array>
#include <string>
#include <vector>

#include "admission/counter_lookup.hpp"
#include "admission/matcher.hpp"

namespace penstock::telemetry {

// A key as it was last seen.
struct RankedKey : admission::KeyInfo {
  // Lately, and never more than the truth.
  std::uint64_t count = 0;
};

// The keys that came most often in this period and the one before, in bounded memory and constant
// time. A key can be in one of a few places. If those are taken it replaces the lightest, and
// inherits its weight, so that a flood of new keys wears itself out on the light ones (the
// Space-Saving algorithm of Metwally, Agrawal and El Abbadi).
class TopKeys {
 public:
  static constexpr Duration period = std::chrono::minutes(5);

  void add(const admission::MatchedLimit& matched, const Digest& key, SteadyTime now);
  // In no order.
  std::vector<RankedKey> recent(SteadyTime now);

 private:
  static constexpr std::size_t bucket_count = 64;
  static constexpr std::size_t bucket_size = 4;

  struct Entry {
    RankedKey ranked;
    std::uint64_t weight = 0;
    std::uint64_t count_this_period = 0;
  };

  void age(SteadyTime now);
  Entry& place_for(const Digest& key);

  // Positions in `entries_`, from 1. Most limits see few keys, so entries are made as needed.
  std::array<std::array<std::uint16_t, bucket_size>, bucket_count> buckets_{};
  std::vector<Entry> entries_;
  SteadyTime period_end_ = SteadyTime::min();
};

}  // namespace penstock::telemetry
