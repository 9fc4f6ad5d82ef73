#pragma once

#include <string>

#include "handover/process.hpp"

namespace penstock::cli {

struct ServeOptions {
  std::string config_path;
  bool reload_on_save = true;
  // Use the built-in echo API as every upstream, and print what to try.
  bool demo = false;
  // For an upgrade.
  handover::Command command;
};

// `penstock run` and `penstock demo`. Returns the exit status; a failure to start is thrown as a
// std::runtime_error with a line for the user.
int serve(const ServeOptions& options);

}  // namespace penstock::cli
