#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/time.hpp"

namespace penstock::upstream {

// How long an upstream has recently taken to answer, by route. Safe from any thread.
class ResponseTimes {
 public:
  // It keeps a moving average, in which each new sample has a weight of 1/8.
  void add(const std::string& route, Duration time) {
    const std::lock_guard lock(mutex_);
    Duration& mean = averages_.try_emplace(route, time).first->second;
    mean += (time - mean) / 8;
  }

  // Absent until a request has been answered.
  std::optional<Duration> average(const std::string& route) const {
    const std::lock_guard lock(mutex_);
    const auto found = averages_.find(route);
    return found == averages_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Duration> averages_;
};

}  // namespace penstock::upstream
