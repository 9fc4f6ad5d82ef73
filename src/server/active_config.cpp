#include "server/active_config.hpp"

#include <algorithm>
#include <unordered_map>

namespace penstock::server {
namespace {

using Upstreams = std::vector<std::shared_ptr<upstream::UpstreamState>>;

// An upstream whose settings have not changed keeps its connections and what is known of its
// health.
Upstreams carry_upstreams_over(const config::Settings& settings, const Upstreams& previous) {
  std::unordered_map<std::string_view, std::shared_ptr<upstream::UpstreamState>> by_name;
  for (const auto& state : previous) by_name[state->settings.name] = state;
  Upstreams upstreams;
  for (const upstream::UpstreamSettings& upstream : settings.upstreams) {
    const auto same = by_name.find(upstream.name);
    const bool is_unchanged = same != by_name.end() && same->second->settings == upstream;
    upstreams.push_back(is_unchanged ? by_name.extract(same).mapped()
                                     : std::make_shared<upstream::UpstreamState>(upstream));
  }
  return upstreams;
}

// A TLS context holds the key to its session tickets, so it stays until its certificates change.
void update(proxy::HandshakeSettings& handshake, const net::ListenerSettings& listener) {
  handshake.proxy_protocol = listener.proxy_protocol;
  const bool is_same =
      handshake.tls && listener.tls && handshake.tls->identities() == listener.tls->identities();
  if (!is_same) handshake.tls = listener.tls;
}

}  // namespace

bool has_same_address(const net::ListenerSettings& left, const net::ListenerSettings& right) {
  return left.address == right.address && left.port == right.port;
}

ActiveConfig::ActiveConfig(const config::Config& config,
                           const std::vector<net::ListenerSettings>& sockets, std::size_t workers,
                           const ActiveConfig* previous)
    : policy(config.policy),
      settings(config.settings),
      upstreams(
          carry_upstreams_over(settings, previous != nullptr ? previous->upstreams : Upstreams())),
      handshakes(previous != nullptr ? previous->handshakes
                                     : std::vector<proxy::HandshakeSettings>(sockets.size())) {
  if (settings.admin) {
    metrics = std::make_shared<telemetry::Metrics>(
        policy, workers, previous != nullptr ? previous->metrics.get() : nullptr);
  }
  // A socket that the file no longer names goes on as it was.
  std::vector<net::ListenerSettings> unmatched = settings.listeners;
  for (std::size_t index = 0; index < sockets.size(); ++index) {
    const auto match = std::ranges::find_if(unmatched, [&](const net::ListenerSettings& listener) {
      return has_same_address(listener, sockets[index]);
    });
    if (match == unmatched.end()) continue;
    update(handshakes[index], *match);
    unmatched.erase(match);
  }
}

}  // namespace penstock::server
