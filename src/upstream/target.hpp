#pragma once

#include <atomic>
#include <deque>
#include <string_view>

#include "base/throttle.hpp"
#include "upstream/response_times.hpp"
#include "upstream/settings.hpp"

namespace penstock::upstream {

// Whether one server is fit for requests. All workers share it, so each learns from the others.
class Health {
 public:
  // `has_peers`: there are other servers to turn to, so setting this one aside is news.
  Health(std::string_view url, bool has_peers) : url_(url), has_peers_(has_peers) {}

  // What requests found out. A server that failed rests, and is then tried with one request.
  void note_failure(SteadyTime now, std::string_view reason);
  void note_timeout(SteadyTime now);
  void note_success();
  void note_trial(SteadyTime now);
  bool is_resting(SteadyTime now) const {
    return now < rests_until_.load(std::memory_order_relaxed);
  }

  // What health checks found out.
  void note_check(bool passed, std::string_view reason);
  bool passes_checks() const { return passes_checks_.load(std::memory_order_relaxed); }

  bool is_up() const { return passes_checks() && rests_until_.load() == never_failed; }

 private:
  static constexpr SteadyTime never_failed = SteadyTime::min();

  std::string_view url_;
  bool has_peers_;
  std::atomic<SteadyTime> rests_until_ = never_failed;
  std::atomic<bool> last_timed_out_ = false;
  std::atomic<bool> passes_checks_ = true;
  log::Throttle warnings_;
};

// An upstream as all workers see it. It outlives reloads that leave its settings as they were.
struct Target {
  explicit Target(UpstreamSettings upstream);

  // Says, once, that such logins do not last.
  void note_connection_login();

  const UpstreamSettings settings;
  // By server.
  std::deque<Health> health;
  // Only of requests that held a concurrency slot, over HTTP/2.
  ResponseTimes response_times;
  // For the requests that it fails.
  log::Throttle warnings;
  std::atomic<bool> has_seen_connection_login = false;
};

}  // namespace penstock::upstream
