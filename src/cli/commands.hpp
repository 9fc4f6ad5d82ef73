#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "config/load.hpp"
#include "handover/process.hpp"

// The commands. One that returns a number returns the exit status. A failure at run time is thrown
// as a std::runtime_error with a line for the user.
namespace penstock::cli {

// Bad arguments or a bad config. main() prints the message as it is, and exits with 2.
struct UsageError : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

// Throws a UsageError with a line for each error.
config::Config load_config(const std::string& path, const config::Overrides& overrides = {});

struct ServeOptions {
  std::string config_path;
  bool reload_on_save = true;
  // Use the built-in echo API as every upstream, and print what to try.
  bool demo = false;
  // For an upgrade.
  handover::CommandLine command;
};

// `penstock run` and `penstock demo`.
int serve(const ServeOptions& options);

// Shell lines that, when pasted, run into this config's limits.
std::string demo_hints(const admission::Policy& policy, std::string_view base_url);

// Prints the config's routes and limits in plain words.
void check(const std::string& config_path);

// A request as the command line describes it.
struct SampleRequest {
  // A whole URL, or a path.
  std::string url;
  // GET if empty, or POST with a body.
  std::string method;
  // "Name: value"
  std::vector<std::string> headers;
  std::string ip = "192.0.2.1";
  std::string body;
};

// Says which route, client, plan, keys and limits the request matches, on counters of its own.
std::string explain(const config::Config& config, const SampleRequest& sample);

struct SimulateOptions {
  std::vector<std::string> logs;
  // A rate, to be tried at a window's edge in place of any log.
  std::optional<std::string> boundary;
  std::optional<std::string> svg_path;
  bool compare = false;
  bool json = false;
};

void run_simulation(const std::string& config_path, const SimulateOptions& options);

struct CounterOptions {
  std::string limit;
  // One for each part of the limit's `per`.
  std::vector<std::string> keys;
  bool json = false;
};

// These talk to a running gateway, through the admin API that its config names.
int read_or_reset_counter(const std::string& config_path, const CounterOptions& options,
                          bool reset);
int check_readiness(const std::string& config_path);

}  // namespace penstock::cli
