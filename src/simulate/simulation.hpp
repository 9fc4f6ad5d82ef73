#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "simulate/report.hpp"

namespace penstock::simulate {

struct Job {
  // Loads a new policy at each call.
  std::function<std::shared_ptr<admission::Policy>()> load;
  std::vector<std::string> logs;
  // Also replays the logs under each rate algorithm.
  bool compare = false;
  // Called now and then with the lines read, and their share of all if that is known.
  std::function<void(std::uint64_t, std::optional<double>)> on_progress;
};

// Replays the logs through the config. Throws logs::BadInput if one cannot be read.
Report run(const Job& job);

}  // namespace penstock::simulate
