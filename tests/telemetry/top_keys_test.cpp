#include "telemetry/top_keys.hpp"

#include <map>
#include <random>

#include "support/catch.hpp"

namespace penstock::telemetry {
namespace {

using namespace std::chrono_literals;

struct Ranking {
  void add(std::uint64_t number) {
    const std::uint64_t scattered = (number + 1) * 0x9e3779b97f4a7c15;
    top.add({.limit = &limit}, {scattered ^ (scattered >> 32), number}, now);
  }

  std::map<std::uint64_t, std::uint64_t> counts() {
    std::map<std::uint64_t, std::uint64_t> by_number;
    for (const RankedKey& ranked : top.recent(now)) by_number[ranked.key.low] = ranked.count;
    return by_number;
  }

  admission::Limit limit;
  SteadyTime now{100h};
  TopKeys top;
};

TEST_CASE("busy keys are found in a flood of new ones, and no count is overstated") {
  constexpr std::uint64_t busy_keys = 10;
  std::mt19937_64 random(GENERATE(1, 2, 3));
  Ranking ranking;
  std::map<std::uint64_t, std::uint64_t> truth;
  for (std::uint64_t step = 0; step < 20'000; ++step) {
    const std::uint64_t number = random() % 5 == 0 ? random() % busy_keys : busy_keys + step;
    ranking.add(number);
    ++truth[number];
  }
  auto counts = ranking.counts();
  CHECK(counts.size() <= 256);
  for (const auto& [number, count] : counts) CHECK(count <= truth[number]);
  for (std::uint64_t number = 0; number < busy_keys; ++number) {
    CHECK(counts[number] >= truth[number] * 9 / 10);
  }
}

TEST_CASE("a key is ranked by this period and the one before") {
  using Counts = std::map<std::uint64_t, std::uint64_t>;
  Ranking ranking;
  ranking.add(1);
  ranking.now += TopKeys::period;
  ranking.add(1);
  ranking.add(2);
  CHECK(ranking.counts() == Counts{{1, 2}, {2, 1}});
  ranking.now += TopKeys::period;
  ranking.add(2);
  CHECK(ranking.counts() == Counts{{1, 1}, {2, 2}});
  ranking.now += 2 * TopKeys::period;
  CHECK(ranking.counts().empty());
}

}  // namespace
}  // namespace penstock::telemetry
