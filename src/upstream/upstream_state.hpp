#pragma once

#include <atomic>
#include <deque>
#include <format>
#include <string_view>

#include "base/log.hpp"
#include "base/throttle.hpp"
#include "upstream/response_times.hpp"
#include "upstream/settings.hpp"

namespace penstock::upstream {

// Whether one server should get requests. All workers share it, so each learns from the others.
class ServerHealth {
 public:
  // `has_peers`: the upstream has other servers, so ejecting this one is worth logging.
  ServerHealth(std::string_view url, bool has_peers) : url_(url), has_peers_(has_peers) {}

  // Passive checks. A server that fails a request is ejected for a while, and then gets one
  // request as a trial.
  void record_failure(SteadyTime now, std::string_view reason) {
    if (ejected_until_.exchange(now + ejection_time) == never_failed && has_peers_) {
      warnings_.warn(now, std::format("{} is set aside: {}", url_, reason));
    }
  }

  // One may be the request's fault; two with no answer in between are the server's.
  void record_timeout(SteadyTime now) {
    if (last_timed_out_.exchange(true)) record_failure(now, "it does not answer in time");
  }

  void record_success() {
    if (last_timed_out_.load(std::memory_order_relaxed)) last_timed_out_ = false;
    if (ejected_until_.load(std::memory_order_relaxed) == never_failed) return;
    if (ejected_until_.exchange(never_failed) != never_failed && has_peers_)
      log::info("{} is back", url_);
  }

  void record_attempt(SteadyTime now) {
    SteadyTime until = ejected_until_.load(std::memory_order_relaxed);
    if (until != never_failed) ejected_until_.compare_exchange_strong(until, now + ejection_time);
  }

  bool is_ejected(SteadyTime now) const {
    return now < ejected_until_.load(std::memory_order_relaxed);
  }

  // Active checks.
  void record_check(bool passed, std::string_view reason) {
    if (passes_checks_.exchange(passed) == passed) return;
    if (passed) {
      ejected_until_ = never_failed;
      log::info("{} is back: it passes its health check", url_);
    } else {
      log::warn("{} is set aside: it fails its health check: {}", url_, reason);
    }
  }

  bool passes_checks() const { return passes_checks_.load(std::memory_order_relaxed); }

  bool is_up() const { return passes_checks() && ejected_until_.load() == never_failed; }

 private:
  static constexpr Duration ejection_time = std::chrono::seconds(2);

  static constexpr SteadyTime never_failed = SteadyTime::min();

  std::string_view url_;
  bool has_peers_;
  std::atomic<SteadyTime> ejected_until_ = never_failed;
  std::atomic<bool> last_timed_out_ = false;
  std::atomic<bool> passes_checks_ = true;
  log::Throttle warnings_;
};

// An upstream as all workers see it. It outlives reloads that leave its settings as they were.
struct UpstreamState {
  explicit UpstreamState(UpstreamSettings upstream) : settings(std::move(upstream)) {
    for (const ServerAddress& server : settings.servers) {
      health.emplace_back(server.url, settings.servers.size() > 1);
    }
  }

  // Logs, once, that NTLM and Negotiate are not supported.
  void warn_of_connection_auth() {
    if (has_warned_of_connection_auth.exchange(true)) return;
    log::warn(
        "{}: NTLM and Negotiate log in a connection, which is not supported; each such request "
        "gets "
        "one that is closed after the reply",
        settings.name);
  }

  const UpstreamSettings settings;
  // By server.
  std::deque<ServerHealth> health;
  // Only of requests that held a concurrency slot, over HTTP/2.
  ResponseTimes response_times;
  // For warnings about its failed requests.
  log::Throttle warnings;
  std::atomic<bool> has_warned_of_connection_auth = false;
};

}  // namespace penstock::upstream
