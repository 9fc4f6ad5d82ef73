#include "upstream/connection_budget.hpp"

#include <array>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace penstock::upstream {
namespace {

using Permit = ConnectionBudget::Permit;
using Requester = ConnectionBudget::Requester;

// Only their addresses are used.
constexpr std::array<char, 8> budget_routes{};
constexpr std::array<char, 2> budget_upstreams{};

std::size_t take_all(ConnectionBudget& budget, const Requester& requester) {
  std::size_t taken = 0;
  while (Permit().acquire(budget, requester)) ++taken;
  return taken;
}

}  // namespace

TEST_CASE("a caller gets three quarters on one route, and five sixths on many") {
  ConnectionBudget budget;
  budget.capacity = 960;
  const void* const upstream = budget_upstreams.data();
  std::size_t taken = take_all(budget, {1, budget_routes.data(), upstream});
  CHECK(taken == 720);
  for (const char& route : budget_routes) taken += take_all(budget, {1, &route, upstream});
  CHECK(taken == 800);
  CHECK(take_all(budget, {2, budget_routes.data(), upstream}) == 40);
}

TEST_CASE("many callers get seven eighths for one upstream of several, and all for the only one") {
  const bool is_only = GENERATE(false, true);
  ConnectionBudget budget;
  budget.capacity = 800;
  std::size_t taken = 0;
  for (std::uint64_t caller = 0; caller < 50; ++caller) {
    taken += take_all(budget,
                      {caller, budget_routes.data(), is_only ? nullptr : budget_upstreams.data()});
  }
  CHECK(taken == (is_only ? 800 : 700));
}

TEST_CASE("shares never exceed the capacity, and all come back") {
  std::mt19937 random(GENERATE(1, 2, 3));
  ConnectionBudget budget;
  budget.capacity = 64;
  std::vector<Permit> held;
  for (int step = 0; step < 2000; ++step) {
    const Requester requester{random() % 20, &budget_routes[random() % 8],
                              &budget_upstreams[random() % 2]};
    if (Permit permit; permit.acquire(budget, requester)) held.push_back(permit);
    REQUIRE(held.size() <= budget.capacity);
    if (held.empty() || random() % 3 != 0) continue;
    std::swap(held[random() % held.size()], held.back());
    held.back().release();
    held.pop_back();
  }
  for (Permit& permit : held) permit.release();
  CHECK(take_all(budget, {1, budget_routes.data(), budget_upstreams.data()}) == 48);
}

}  // namespace penstock::upstream
