#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "config/load.hpp"
#include "proxy/handshake.hpp"
#include "telemetry/metrics.hpp"
#include "upstream/upstream_state.hpp"

namespace penstock::server {

// A config made ready to serve: what every worker is handed at the start and at each reload.
struct ActiveConfig {
  // `sockets` are the listeners that are open, which reloads do not change. Whatever the config
  // leaves as it was is carried over from `previous`, which is null at the start.
  ActiveConfig(const config::Config& config, const std::vector<net::ListenerSettings>& sockets,
               std::size_t workers, const ActiveConfig* previous);

  std::shared_ptr<const admission::Policy> policy;
  config::Settings settings;
  // In the order of the settings' upstreams.
  std::vector<std::shared_ptr<upstream::UpstreamState>> upstreams;
  // In the order of the sockets.
  std::vector<proxy::HandshakeSettings> handshakes;
  // Null without an admin API.
  std::shared_ptr<const telemetry::Metrics> metrics;
  mutable std::once_flag untrusted_header_warning;
};

bool has_same_address(const net::ListenerSettings& left, const net::ListenerSettings& right);

}  // namespace penstock::server
