#pragma once

#include <string>
#include <vector>

#include "admission/limit.hpp"

// Limits in plain words.
namespace penstock::admission {

// "5 per second", "2 at a time" or "unlimited".
std::string describe(const Limit& limit, const limit::Allowance& allowance);

// The same for each plan: "10 per second (free), 200 per second (pro)".
std::string describe_rates(const Limit& limit);

// "shared by all callers", or "for each IP address".
std::string describe_counters(const Limit& limit);

// How it counts and what it counts, a clause each. A client may have a calendar of its own.
std::vector<std::string> describe_details(const Limit& limit, const Terms& terms,
                                          const limit::Calendar* calendar = nullptr);

// The most that can pass in a moment: "10 across a window's edge".
std::string describe_worst_burst(const Limit& limit);

}  // namespace penstock::admission
