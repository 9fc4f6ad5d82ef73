#pragma once

#include "redis/settings.hpp"

namespace penstock::shared {

// Where the counters that all nodes share are kept.
struct StoreSettings : redis::RedisSettings {
  enum class OnFailure { local, allow, deny };

  std::string prefix = "penstock";
  OnFailure on_failure = OnFailure::local;

  friend bool operator==(const StoreSettings&, const StoreSettings&) = default;
};

}  // namespace penstock::shared
