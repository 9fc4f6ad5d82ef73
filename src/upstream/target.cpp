#include "upstream/target.hpp"

#include <format>

#include "base/log.hpp"

namespace penstock::upstream {
namespace {

constexpr Duration rest = std::chrono::seconds(2);

}  // namespace

void Health::note_failure(SteadyTime now, std::string_view reason) {
  if (rests_until_.exchange(now + rest) == never_failed && has_peers_) {
    warnings_.warn(now, std::format("{} is set aside: {}", url_, reason));
  }
}

// One may be the request's fault; two with no answer in between are the server's.
void Health::note_timeout(SteadyTime now) {
  if (last_timed_out_.exchange(true)) note_failure(now, "it does not answer in time");
}

void Health::note_success() {
  if (last_timed_out_.load(std::memory_order_relaxed)) last_timed_out_ = false;
  if (rests_until_.load(std::memory_order_relaxed) == never_failed) return;
  if (rests_until_.exchange(never_failed) != never_failed && has_peers_)
    log::info("{} is back", url_);
}

void Health::note_trial(SteadyTime now) {
  SteadyTime until = rests_until_.load(std::memory_order_relaxed);
  if (until != never_failed) rests_until_.compare_exchange_strong(until, now + rest);
}

void Health::note_check(bool passed, std::string_view reason) {
  if (passes_checks_.exchange(passed) == passed) return;
  if (passed) {
    rests_until_ = never_failed;
    log::info("{} is back: it passes its health check", url_);
  } else {
    log::warn("{} is set aside: it fails its health check: {}", url_, reason);
  }
}

Target::Target(UpstreamSettings upstream) : settings(std::move(upstream)) {
  for (const ServerAddress& server : settings.servers) {
    health.emplace_back(server.url, settings.servers.size() > 1);
  }
}

void Target::note_connection_login() {
  if (has_seen_connection_login.exchange(true)) return;
  log::warn(
      "{}: NTLM and Negotiate log in a connection, which is not supported; each such request gets "
      "one that is closed after the reply",
      settings.name);
}

}  // namespace penstock::upstream
