#pragma once

#include <optional>
#include <string>
#include <vector>

namespace penstock::cli {

struct SimulateOptions {
  std::vector<std::string> logs;
  // A rate, to be tried at a window's edge in place of any log.
  std::optional<std::string> boundary;
  std::optional<std::string> svg_path;
  bool compare = false;
  bool json = false;
};

// Prints the report, and returns the exit status.
int run_simulation(const std::string& config_path, const SimulateOptions& options);

}  // namespace penstock::cli
