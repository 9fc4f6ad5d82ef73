#pragma once

#include <optional>
#include <string>

#include "base/log.hpp"

namespace penstock::telemetry {

// What `log.access` holds for standard output, in place of a path.
inline constexpr std::string_view standard_output = "stdout";

struct LogSettings {
  log::Level level = log::Level::info;
  log::Format format = log::Format::text;
  std::optional<std::string> access;
};

}  // namespace penstock::telemetry
