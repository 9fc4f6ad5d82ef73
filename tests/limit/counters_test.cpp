#include "limit/counters.hpp"

#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "limit/local_store.hpp"
#include "limit/registry.hpp"
#include "limit/table.hpp"
#include "support/catch.hpp"
#include "support/decision.hpp"

namespace penstock::limit {
namespace {

using namespace std::chrono_literals;

constexpr Instant noon{SteadyTime(100h), WallTime(500'004h)};
constexpr Shape hourly{Algorithm::fixed_window, true, 0, 1h};

CounterCheck check_on(Counters& counters, int key, Units quota) {
  return {&counters, counters.digester()(std::to_string(key)), {counters.shape(), quota, quota}};
}

bool admits(const std::vector<CounterCheck>& checks, Instant now = noon) {
  Decision decision = testing::decision_on(checks);
  return LocalStore().decide(decision, now) == Verdict::admitted;
}

}  // namespace

TEST_CASE("a table holds what a map would, as it grows, is swept and shrinks") {
  std::mt19937_64 random(GENERATE(1, 2, 3));
  const std::size_t width = GENERATE(1, 3);
  // Keys crowded at the top of the range overflow the array's end.
  const std::uint64_t crowding = random() % 2 == 0 ? 0 : 0xc0ULL << 56;
  Table table(width);
  std::map<std::pair<std::uint64_t, std::uint64_t>, Tick> model;
  constexpr Tick second = 1'000'000'000;

  for (Tick now = 0; now < 40 * second; now += 2 * second) {
    for (int count = now < 20 * second ? 300 : 1; count > 0; --count) {
      const Digest key{random() | crowding, random()};
      REQUIRE(table.find(key).empty());
      const State state = table.insert(key, now);
      state.back().units = static_cast<Units>(key.low);
      model[{key.high, key.low}] = state[0].time = now + 1 + Tick(random() % (15 * second));
      table.track_expiry(state);
    }
    table.sweep(now + second);
    std::size_t live = 0;
    for (const auto& [key, expiry] : model) {
      const State state = table.find({key.first, key.second});
      REQUIRE(state.empty() == (expiry <= now + second));
      if (state.empty()) continue;
      ++live;
      REQUIRE(state.back().units == static_cast<Units>(key.second));
    }
    REQUIRE(table.size() == live);
  }
}

TEST_CASE("threads that race on two limits admit exactly what both allow") {
  const Shape shape = GENERATE(Shape(hourly), Shape{Algorithm::sliding_window, false, 10, 1h},
                               Shape{Algorithm::token_bucket, false, 0, 2400h});
  Counters each("each", shape, {});
  Counters all("all", hourly, {});
  constexpr int keys = 200;
  std::array<std::atomic<int>, keys> admitted{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(5);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int round = 0; round < 5 * keys; ++round) {
          const int key = round % keys;
          std::vector checks{check_on(each, key, 7), check_on(all, 0, 1'000'000)};
          if (thread % 2 == 0) std::swap(checks[0], checks[1]);
          if (admits(checks, noon + round * 1ms)) ++admitted.at(key);
        }
      });
    }
    threads.emplace_back([&] {
      each.track_changes();
      for (int round = 0; round < 20; ++round) {
        each.sweep(noon);
        for (const Records& changes : each.take_changes(noon)) each.requeue_changes(changes);
      }
    });
  }
  CHECK(std::count(admitted.begin(), admitted.end(), 7) == keys);
  auto total = limit::DecisionEntry(check_on(all, 0, 1'000'000));
  LocalStore().read(total, noon + 1s);
  CHECK(total.result.usage.used == 7 * keys);
}

TEST_CASE("a full table forgets nobody, and further keys share a bounded few") {
  Counters counters("test", hourly, {});
  counters.set_max_keys(100);
  for (int key = 0; key < 100; ++key) REQUIRE(admits({check_on(counters, key, 1)}));

  int admitted = 0;
  for (int key = 100; key < 20'000; ++key) admitted += admits({check_on(counters, key, 1)}) ? 1 : 0;
  CHECK(admitted > 3900);
  CHECK(admitted <= 4096);
  CHECK(counters.size() == std::size_t{100} + admitted);
  CHECK(counters.events().total(Event::overflow) == 19'900);
  for (int key = 0; key < 100; ++key) REQUIRE_FALSE(admits({check_on(counters, key, 1)}));

  for (int key = -1; key > -50; --key) {
    CounterCheck listed = check_on(counters, key, 1);
    listed.never_overflows = true;
    REQUIRE(admits({listed}));
  }

  counters.sweep(noon + 1h);
  CHECK(counters.empty());
}

TEST_CASE("for an hour after the clock leaps, quotas are kept in case it is set back") {
  Counters counters("test", hourly, {});
  const auto admitted = [&](int first, int last, Instant now) {
    int count = 0;
    for (int key = first; key < last; ++key) count += admits({check_on(counters, key, 1)}, now);
    return count;
  };
  REQUIRE(admitted(0, 1000, noon) == 1000);
  const Instant leapt{noon.steady + 1s, noon.wall + 1000h};
  // Tables that grow look for what has expired, as the sweeper does.
  REQUIRE(admitted(1000, 5000, leapt) == 4000);
  counters.sweep(leapt);
  SECTION("it is") { CHECK(admitted(0, 1000, noon + 2s) == 0); }
  SECTION("it is not") {
    counters.sweep(leapt + 1h);
    CHECK(counters.empty());
  }
}

TEST_CASE("a refused request makes no counter") {
  Counters roomy("roomy", hourly, {});
  Counters closed("closed", hourly, {});
  CHECK_FALSE(admits({check_on(roomy, 1, 5), check_on(closed, 1, 0)}));
  CHECK(roomy.empty());
  CHECK(closed.empty());
}

TEST_CASE("a reset clears one key's counter and its ban") {
  Counters counters("test", hourly, {});
  CounterCheck first = check_on(counters, 1, 1);
  first.ban = 5h;
  const CounterCheck second = check_on(counters, 2, 1);
  REQUIRE(admits({first, second}));
  REQUIRE_FALSE(admits({first}));
  counters.reset(first.key, noon);
  CHECK(admits({first}));
  CHECK_FALSE(admits({second}));
}

TEST_CASE("counters that no config uses are kept until they expire") {
  Registry registry;
  REQUIRE(admits({check_on(*registry.open("old", hourly), 1, 5)}));
  const auto in_use = registry.open("new", hourly);
  registry.drop_unused();
  REQUIRE(registry.all().size() == 2);
  registry.find("old")->sweep(noon + 1h);
  registry.drop_unused();
  CHECK(registry.all() == std::vector{in_use});
}

}  // namespace penstock::limit
