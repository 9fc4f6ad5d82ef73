#pragma once

#include "net/loop.hpp"
#include "support/catch.hpp"

namespace penstock::testing {

// Runs the loop for enough turns to handle all that is ready, and all that follows from it. It does
// not wait for timers.
inline void run_ready(net::Loop& loop) {
  for (int turn = 0; turn < 12; ++turn) {
    bool has_run = false;
    loop.post([&] { has_run = true; });
    loop.run_until([&] { return has_run; });
  }
}

// For what needs a timer. The test fails if it takes ten seconds.
inline void run_until(net::Loop& loop, const std::function<bool()>& is_done) {
  const SteadyTime deadline = loop.now().steady + std::chrono::seconds(10);
  loop.run_until([&] { return is_done() || loop.now().steady > deadline; });
  REQUIRE(is_done());
}

}  // namespace penstock::testing
