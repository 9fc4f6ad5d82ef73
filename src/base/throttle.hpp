#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/time.hpp"

namespace penstock::log {

// Keeps a repeating error from flooding the log. It writes one line a second, which says how many
// were suppressed. Safe to share between threads.
class Throttle {
 public:
  void warn(SteadyTime now, std::string_view message);

 private:
  std::atomic<SteadyTime> quiet_until_{SteadyTime::min()};
  std::atomic<std::uint64_t> suppressed_{0};
};

}  // namespace penstock::log
