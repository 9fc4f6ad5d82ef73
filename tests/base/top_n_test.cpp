#include "base/top_n.hpp"

#include <map>
#include <random>

#include "support/catch.hpp"

namespace penstock {
namespace {

struct NumberedKey {
  Digest key;
};

using CountByNumber = std::map<std::uint64_t, std::uint64_t>;

CountByNumber counts_in(const auto& top) {
  CountByNumber counts;
  for (const auto& entry : top.entries()) counts[entry.payload.key.low] += entry.count;
  return counts;
}

TEST_CASE("TopN is exact up to its capacity, even if all keys share a bucket") {
  const std::uint64_t spread = GENERATE(0, 1);
  TopN<NumberedKey, 100> top;
  CountByNumber truth;
  for (std::uint64_t step = 0; step < 1050; ++step) {
    const std::uint64_t number = step % 100;
    REQUIRE(top.add({number * spread, number}).count == ++truth[number]);
  }
  CHECK(counts_in(top) == truth);
  CHECK(top.is_exact());
  CHECK(top.add({100, 100}).count == 1);
  CHECK(top.entries().size() == 100);
  CHECK(!top.is_exact());
}

TEST_CASE("TopN finds a key with 1% of a flood, even if its bucket was empty when it filled up") {
  std::mt19937_64 random(GENERATE(1, 2, 3, 4, 5));
  TopN<NumberedKey, 256> top;
  std::uint64_t number = 1;
  while (number <= 256) top.add({0, number++});
  const Digest frequent{random(), 0};
  for (int step = 0; step < 50'000; ++step) {
    top.add(step % 100 == 0 ? frequent : Digest{random(), number++});
  }
  CountByNumber counts = counts_in(top);
  CHECK(counts.size() == 256);
  CHECK(counts[0] >= 450);
  CHECK(counts[0] <= 500);
}

TEST_CASE("After a recount, TopN evicts by the new counts") {
  TopN<NumberedKey, 4> top;
  for (const std::uint64_t number : {1, 1, 1, 2, 3, 4}) top.add({number, number});
  top.recount([](const auto& entry) { return entry.count == 3 ? 0U : 2U; });
  top.add({5, 5});
  CHECK(counts_in(top) == CountByNumber{{2, 2}, {3, 2}, {4, 2}, {5, 1}});
}

}  // namespace
}  // namespace penstock
