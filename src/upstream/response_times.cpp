#include "upstream/response_times.hpp"

namespace penstock::upstream {

// A moving average, in which each new time weighs an eighth.
void ResponseTimes::add(const std::string& route, Duration time) {
  const std::lock_guard lock(mutex_);
  Duration& average = averages_.try_emplace(route, time).first->second;
  average += (time - average) / 8;
}

std::optional<Duration> ResponseTimes::usual(const std::string& route) const {
  const std::lock_guard lock(mutex_);
  const auto found = averages_.find(route);
  return found == averages_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace penstock::upstream
