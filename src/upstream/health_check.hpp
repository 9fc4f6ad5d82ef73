#pragma once

#include <memory>

#include "upstream/fetch.hpp"
#include "upstream/upstream_state.hpp"

namespace penstock::upstream {

// Requests one server's `health_check` path periodically, and records the results.
class HealthCheck {
 public:
  HealthCheck(PoolContext& pool_context, std::shared_ptr<UpstreamState> target, std::size_t server);

  const UpstreamState& target() const { return *target_; }

 private:
  void on_result(const Fetch::Result& result);

  std::shared_ptr<UpstreamState> target_;
  const HealthCheckSettings& settings_;
  ServerHealth& health_;
  Fetch fetch_;
  net::Deadline next_check_;
  unsigned failures_in_a_row_ = 0;
};

}  // namespace penstock::upstream
