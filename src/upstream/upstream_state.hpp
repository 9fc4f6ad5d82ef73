#pragma once

#include <atomic>
#include <deque>
#include <string_view>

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
  void record_failure(SteadyTime now, std::string_view reason);
  void record_timeout(SteadyTime now);
  void record_success();
  void record_attempt(SteadyTime now);
  bool is_ejected(SteadyTime now) const {
    return now < ejected_until_.load(std::memory_order_relaxed);
  }

  // Active checks.
  void record_check(bool passed, std::string_view reason);
  bool passes_checks() const { return passes_checks_.load(std::memory_order_relaxed); }

  bool is_up() const { return passes_checks() && ejected_until_.load() == never_failed; }

 private:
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
  explicit UpstreamState(UpstreamSettings upstream);

  // Logs, once, that NTLM and Negotiate are not supported.
  void warn_of_connection_auth();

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
