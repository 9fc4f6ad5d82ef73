#pragma once

#include <string>
#include <vector>

// The commands that talk to a running gateway, through the admin API that its config names. Each
// returns the exit status.
namespace penstock::cli {

struct CounterOptions {
  std::string limit;
  // One for each part of the limit's `per`.
  std::vector<std::string> keys;
  bool json = false;
};

int show_usage(const std::string& config_path, const CounterOptions& options);
int reset_counter(const std::string& config_path, const CounterOptions& options);
int check_readiness(const std::string& config_path);

}  // namespace penstock::cli
