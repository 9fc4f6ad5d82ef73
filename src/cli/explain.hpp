#pragma once

#include <string>
#include <vector>

#include "config/load.hpp"

namespace penstock::cli {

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

// Says which route, client, plan, keys and limits the request meets, on counters of its own.
// Throws std::invalid_argument if it is no request.
std::string explanation(const config::Config& config, const SampleRequest& sample);

// Prints that, or the errors, and returns the exit status.
int explain(const std::string& config_path, const SampleRequest& sample);

}  // namespace penstock::cli
