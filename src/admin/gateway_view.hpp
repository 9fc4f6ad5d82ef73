#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "admin/settings.hpp"
#include "net/memory_budget.hpp"
#include "shared/store_status.hpp"
#include "telemetry/access_log.hpp"
#include "telemetry/metrics.hpp"
#include "upstream/upstream_state.hpp"

namespace penstock::admin {

// All that the admin API can see of its gateway.
struct GatewayView {
  // These last as long as the gateway does, and are safe to use from any thread.
  const telemetry::AccessLog& access_log;
  // Null if there is none.
  shared::StoreStatus* store = nullptr;
  const net::MemoryBudget& memory;
  std::size_t max_connections = 0;
  std::function<std::size_t()> count_connections;
  std::function<std::uint64_t()> count_refused_connections;
  // Whether the last save of the counters worked; absent when nothing is saved.
  std::function<std::optional<bool>()> is_saving;

  // These change at each reload.
  AdminSettings settings;
  std::shared_ptr<const telemetry::Metrics> metrics;
  std::vector<std::shared_ptr<upstream::UpstreamState>> upstreams;

  WallTime started = Instant::now().wall;
  WallTime last_reload = started;
  WallTime last_good_reload = started;
  // Empty if the last reload worked.
  std::vector<std::string> reload_errors;

  const admission::Policy& policy() const { return metrics->policy(); }
};

inline double epoch_seconds(WallTime time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

}  // namespace penstock::admin
