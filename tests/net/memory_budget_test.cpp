#include "net/memory_budget.hpp"

#include <random>
#include <ranges>

#include "support/catch.hpp"

namespace penstock::net {
namespace {

constexpr SteadyTime survey_time(std::chrono::hours(1));

std::size_t sum_of(const MemoryByCaller& held) {
  return std::ranges::fold_left(held | std::views::values, 0UZ, std::plus());
}

// Each worker in turn gives up what it is told to, until none has anything to give up.
void recover(MemoryBudget& budget, std::vector<MemoryByCaller>& workers) {
  for (const auto& [index, held] : workers | std::views::enumerate) {
    budget.publish(index, sum_of(held));
  }
  for (int round = 0; round < 20; ++round) {
    for (auto&& [index, held] : workers | std::views::enumerate) {
      for (const auto& [caller, bytes] : budget.find_excess(index, held, survey_time)) {
        held[caller] -= bytes;
      }
      budget.publish(index, sum_of(held));
    }
  }
}

}  // namespace

TEST_CASE("memory is taken from the caller that holds most, however it is spread over workers") {
  const unsigned seed = GENERATE(range(0U, 50U));
  std::mt19937 random(seed);
  std::vector<MemoryByCaller> workers(1 + random() % 6);
  // The others hold under half of the limit, and the flood holds all of it.
  constexpr std::size_t limit = 8'000'000;
  constexpr std::uint64_t flood = 1000;
  for (int count = 0; count < 100; ++count) {
    workers[random() % workers.size()][random() % 200] += random() % (limit / 200);
    workers[random() % workers.size() * (seed % 2)][flood] += limit / 100;
  }
  const std::vector<MemoryByCaller> before = workers;
  MemoryBudget budget(workers.size(), limit);
  recover(budget, workers);

  CHECK(budget.total() <= budget.recovery_level() + 1000);
  CHECK(budget.total() >= budget.recovery_level() - limit / 10);
  for (const auto& [was, is] : std::views::zip(before, workers)) {
    for (const auto& [caller, bytes] : was) CHECK((caller == flood || is.at(caller) == bytes));
  }
}

TEST_CASE("a flood from many callers is cut down too") {
  std::vector<MemoryByCaller> workers(4);
  for (std::uint64_t caller = 0; caller < 1000; ++caller) workers[caller % 4][caller] = 10'000;
  workers[0][5000] = 100;
  MemoryBudget budget(workers.size(), 8'000'000);
  recover(budget, workers);
  CHECK(budget.total() <= budget.recovery_level() + 1000);
  CHECK(workers[0][5000] == 100);
}

}  // namespace penstock::net
