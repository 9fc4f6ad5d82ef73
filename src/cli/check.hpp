#pragma once

#include <memory>
#include <string>

#include "config/load.hpp"

namespace penstock::cli {

void print_errors(const std::vector<std::string>& errors);

// Loads the config, or prints its errors and returns nothing.
std::optional<config::Config> load_or_report(const std::string& config_path);

// Loads the config and prints its errors, or its routes and limits in plain words. Returns the
// exit status.
int check(const std::string& config_path);

}  // namespace penstock::cli
