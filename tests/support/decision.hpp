#pragma once

#include <vector>

#include "limit/decision.hpp"

namespace penstock::testing {

// Ready to be given to a store.
inline limit::Decision decision_on(const std::vector<limit::CounterCheck>& checks,
                                   limit::Purpose purpose = limit::Purpose::charge) {
  limit::Decision decision;
  decision.start({checks, purpose});
  return decision;
}

}  // namespace penstock::testing
