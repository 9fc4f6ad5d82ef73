#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/time.hpp"

namespace penstock::upstream {

// How long an upstream has lately taken to answer, by route. Safe from any thread.
class ResponseTimes {
 public:
  void add(const std::string& route, Duration time);
  // Absent until a request has been answered.
  std::optional<Duration> usual(const std::string& route) const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Duration> averages_;
};

}  // namespace penstock::upstream
