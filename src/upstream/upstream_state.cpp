#include "upstream/upstream_state.hpp"

#include <format>

#include "base/log.hpp"

namespace penstock::upstream {
namespace {

constexpr Duration ejection_time = std::chrono::seconds(2);

}  // namespace

void ServerHealth::record_failure(SteadyTime now, std::string_view reason) {
  if (ejected_until_.exchange(now + ejection_time) == never_failed && has_peers_) {
    warnings_.warn(now, std::format("{} is set aside: {}", url_, reason));
  }
}

// One may be the request's fault; two with no answer in between are the server's.
void ServerHealth::record_timeout(SteadyTime now) {
  if (last_timed_out_.exchange(true)) record_failure(now, "it does not answer in time");
}

void ServerHealth::record_success() {
  if (last_timed_out_.load(std::memory_order_relaxed)) last_timed_out_ = false;
  if (ejected_until_.load(std::memory_order_relaxed) == never_failed) return;
  if (ejected_until_.exchange(never_failed) != never_failed && has_peers_)
    log::info("{} is back", url_);
}

void ServerHealth::record_attempt(SteadyTime now) {
  SteadyTime until = ejected_until_.load(std::memory_order_relaxed);
  if (until != never_failed) ejected_until_.compare_exchange_strong(until, now + ejection_time);
}

void ServerHealth::record_check(bool passed, std::string_view reason) {
  if (passes_checks_.exchange(passed) == passed) return;
  if (passed) {
    ejected_until_ = never_failed;
    log::info("{} is back: it passes its health check", url_);
  } else {
    log::warn("{} is set aside: it fails its health check: {}", url_, reason);
  }
}

UpstreamState::UpstreamState(UpstreamSettings upstream) : settings(std::move(upstream)) {
  for (const ServerAddress& server : settings.servers) {
    health.emplace_back(server.url, settings.servers.size() > 1);
  }
}

void UpstreamState::warn_of_connection_auth() {
  if (has_warned_of_connection_auth.exchange(true)) return;
  log::warn(
      "{}: NTLM and Negotiate log in a connection, which is not supported; each such request gets "
      "one that is closed after the reply",
      settings.name);
}

}  // namespace penstock::upstream
