#pragma once

#include <map>
#include <string>
#include <vector>

#include "logs/log_stream.hpp"
#include "simulate/replay_stats.hpp"

// The result of a simulation. Every string in it is safe to print.
namespace penstock::simulate {

struct RefusedCaller {
  // "all", a client's name or an address; for a secret key, where in the log to find it.
  std::string who;
  std::uint64_t refused = 0;
};

// The result of the same log under another algorithm.
struct Comparison {
  std::string_view algorithm;
  std::uint64_t refused = 0;
  std::size_t callers = 0;
};

struct LimitReport {
  std::string name;
  // "5 per second, for each IP address"
  std::string description;
  std::string_view algorithm;
  bool dry_run = false;
  bool is_for_all_callers = false;
  // What the log does not record. Unless this is empty, the limit took no part.
  std::vector<std::string> missing_fields;

  std::uint64_t requests = 0;
  std::uint64_t refused = 0;
  std::size_t callers = 0;
  // If not, `callers` and the counts of `most_refused` are lower bounds.
  bool callers_are_exact = true;
  std::vector<RefusedCaller> most_refused;
  std::vector<Comparison> comparisons;
  std::vector<std::string> notes;
  Timeline timeline{WallTime()};
};

struct Report {
  std::uint64_t lines = 0;
  std::map<logs::SkipReason, logs::SkippedLines> skipped;
  WallTime first;
  WallTime last;
  Totals totals;
  std::vector<LimitReport> limits;
  std::vector<std::string> notes;
};

}  // namespace penstock::simulate
