#pragma once

#include <span>
#include <string>
#include <vector>

#include "admission/counter_lookup.hpp"
#include "telemetry/metrics.hpp"

namespace penstock::admin {

// Throws an ApiError that lists the known ones.
const admission::Limit& find_limit(const admission::Policy& policy, std::string_view name);

// Finds one limit's counters from what an operator knows of them.
class CounterFinder {
 public:
  CounterFinder(const telemetry::Metrics& metrics, const admission::Limit& limit, SteadyTime now);

  const std::vector<telemetry::RankedKey>& busiest() const { return busiest_; }
  const std::vector<telemetry::RankedKey>& most_refused() const { return most_refused_; }
  admission::NamedCounter counter_of(const admission::KeyInfo& info) const {
    return find_counter(policy_, limit_, info);
  }

  // The counters that these key parts can mean, the likeliest first: 192.0.2.1 may be a caller who
  // sent no key, or a key. Throws an ApiError if they can mean none.
  std::vector<admission::NamedCounter> candidates(std::span<const std::string> parts) const;

 private:
  admission::NamedCounter counter_with(identity::KeyHandle handle) const;
  const telemetry::RankedKey* find_ranked(identity::KeyHandle handle) const;

  const admission::Policy& policy_;
  const admission::Limit& limit_;
  std::vector<telemetry::RankedKey> busiest_;
  std::vector<telemetry::RankedKey> most_refused_;
};

}  // namespace penstock::admin
