#pragma once

#include "admin/settings.hpp"
#include "net/settings.hpp"
#include "routing/route_action.hpp"
#include "shared/settings.hpp"
#include "telemetry/settings.hpp"
#include "upstream/settings.hpp"

namespace penstock::config {

// The top level's `timeouts`: the routes' defaults, and those that apply where no route is known.
struct Timeouts : routing::RouteTimeouts {
  Duration request_head = std::chrono::seconds(10);
  Duration idle = std::chrono::seconds(620);
  Duration shutdown_delay = std::chrono::seconds(0);
  Duration drain = std::chrono::seconds(25);
  // Nothing waits for the old process after an upgrade. The config's `drain` sets this too.
  Duration drain_after_upgrade = std::chrono::hours(1);
};

// The parts of a config that say how to serve. What to admit is in admission::Policy.
struct Settings {
  std::vector<net::ListenerSettings> listeners;
  std::vector<upstream::UpstreamSettings> upstreams;
  // Each `jwks_url`, once.
  std::vector<upstream::FetchUrl> key_sets;
  std::optional<shared::StoreSettings> store;
  std::optional<admin::AdminSettings> admin;
  Timeouts timeouts;
  telemetry::LogSettings log;
  // Absent when saving is off.
  std::optional<std::string> state_dir;
  // Absent for as many as the CPUs that the process may use.
  std::optional<unsigned> workers;
  // Client connections, over all workers. Absent for what the descriptor limit allows.
  std::optional<std::size_t> max_connections;
  // In bytes. Absent for a quarter of the memory that the process may use.
  std::optional<std::size_t> buffer_memory;
};

}  // namespace penstock::config
