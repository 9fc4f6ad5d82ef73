#include "base/throttle.hpp"

#include "base/log.hpp"

namespace penstock::log {

void Throttle::warn(SteadyTime now, std::string_view message) {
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

}  // namespace penstock::log
