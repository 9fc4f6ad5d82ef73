#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/log.hpp"
#include "base/time.hpp"

namespace penstock::log {

// Keeps a repeating error from flooding the log. It writes one line a second, which says how many
// were suppressed. Safe to share between threads.
class Throttle {
 public:
  void warn(SteadyTime now, std::string_view message) {
    SteadyTime quiet_until = quiet_until_;
    if (now < quiet_until ||
        !quiet_until_.compare_exchange_strong(quiet_until, now + std::chrono::seconds(1))) {
      ++suppressed_;
    } else if (const std::uint64_t suppressed = suppressed_.exchange(0)) {
      log::warn("{} (and {} more like it)", message, suppressed);
    } else {
      log::warn("{}", message);
    }
  }

 private:
  std::atomic<SteadyTime> quiet_until_{SteadyTime::min()};
  std::atomic<std::uint64_t> suppressed_{0};
};

}  // namespace penstock::log
