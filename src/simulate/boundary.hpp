#pragma once

#include <string>
#include <vector>

#include "limit/rule.hpp"

// The burst that a fixed window lets through at its edge, and how each alternative handles it.
namespace penstock::simulate {

// Times here count from the window's edge.
struct BoundaryTrial {
  struct Reading {
    Duration time;
    limit::Units used;
  };

  // "fixed-window", "jitter", "sliding-window" or "token-bucket"
  std::string name;
  // When each request reached the upstream, or was refused; in order.
  std::vector<Duration> admitted;
  std::vector<Duration> refused;
  std::vector<Reading> counter;

  std::uint64_t max_admitted_within(Duration span) const;
};

struct Boundary {
  // The largest quota that can be tried.
  static constexpr limit::Units max_quota = 100'000;
  // Parts in a period. A full quota is sent in the part on each side of the edge.
  static constexpr int parts = 10;
  // The counter is read from the first of these parts up to the last.
  static constexpr int first_part = -2;
  static constexpr int last_part = 11;

  limit::Units quota = 0;
  Duration period{};
  // "s", "15min", "month"
  std::string period_text;
  std::vector<BoundaryTrial> trials;

  Duration part() const { return period / parts; }
  // The whole burst, over which the peak rate is measured.
  Duration burst() const { return 2 * part(); }
  Duration jitter() const { return period / 2; }
  // In requests per period.
  std::uint64_t peak_rate(const BoundaryTrial& trial) const {
    return trial.max_admitted_within(burst()) * parts / 2;
  }
  // What was sent, in a sentence.
  std::string describe() const;
};

// Throws logs::BadInput unless `rate` is one that a config could have, of a size that can be tried.
Boundary simulate_boundary(const std::string& rate);

}  // namespace penstock::simulate
