#pragma once

#include <memory>

#include "upstream/fetch.hpp"
#include "upstream/upstream_state.hpp"

namespace penstock::upstream {

// Requests one server's `health_check` path periodically, and records the results.
class HealthCheck {
 public:
  HealthCheck(PoolContext& pool_context, std::shared_ptr<UpstreamState> state, std::size_t server)
      : state_(std::move(state)),
        settings_(*state_->settings.health_check),
        health_(state_->health[server]),
        fetch_(pool_context, state_->settings, state_->settings.servers[server], settings_.path,
               [this](const Fetch::Result& result) { on_result(result); }),
        next_check_(pool_context.loop, [this] { fetch_.start(settings_.timeout); }) {
    next_check_.set(Duration::zero());
  }

  const UpstreamState& state() const { return *state_; }

 private:
  // One lost packet is no reason to take a server out.
  static constexpr unsigned unhealthy_threshold = 2;

  void on_result(const Fetch::Result& result) {
    const bool passed = result.error.empty();
    failures_in_a_row_ = passed ? 0 : failures_in_a_row_ + 1;
    if (passed || failures_in_a_row_ >= unhealthy_threshold)
      health_.record_check(passed, result.error);
    next_check_.set(settings_.interval);
  }

  std::shared_ptr<UpstreamState> state_;
  const HealthCheckSettings& settings_;
  ServerHealth& health_;
  Fetch fetch_;
  net::Deadline next_check_;
  unsigned failures_in_a_row_ = 0;
};

}  // namespace penstock::upstream
