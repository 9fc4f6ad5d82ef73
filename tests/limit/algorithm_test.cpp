// Each algorithm against a naive model, over seeded random traces.
#include "limit/algorithm.hpp"

#include <algorithm>
#include <list>
#include <random>

#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "support/catch.hpp"
#include "support/decision.hpp"

namespace penstock::limit {
namespace {

using namespace std::chrono_literals;

constexpr Duration period = 10s;
constexpr Duration step = 1ms;

Rule rule_of(const Shape& shape, Units quota) { return {shape, quota, quota}; }

const auto shapes = std::to_array<Shape>({
    {Algorithm::fixed_window, true, 0, period},
    {Algorithm::fixed_window, false, 0, period},
    {Algorithm::sliding_window, false, 1, period},
    {Algorithm::sliding_window, false, 10, period},
    {Algorithm::token_bucket, false, 0, period},
});

// Remembers every charge, and works everything out again from all of them.
class WindowModel {
 public:
  explicit WindowModel(const Shape& shape) : shape_(shape) {}

  Units used(Duration now) const {
    Units sum = 0;
    for (const Entry& entry : entries_) sum += entry.returns > now ? entry.units : 0;
    return sum;
  }

  std::size_t charge(Units units, Duration now) {
    Duration returns = shape_.follows_clock ? now - now % period + period : now + period;
    for (Entry& entry : entries_) {
      if (entry.returns <= now || entry.units == 0) continue;
      if (shape_.algorithm == Algorithm::fixed_window) {
        returns = entry.returns;
      } else if (entry.time / (period / shape_.cells) == now / (period / shape_.cells)) {
        entry.returns = returns;
      }
    }
    entries_.push_back({now, returns, units});
    return entries_.size() - 1;
  }

  void refund(std::size_t entry) { entries_[entry].units = 0; }

 private:
  struct Entry {
    Duration time;
    Duration returns;
    Units units;
  };
  Shape shape_;
  std::vector<Entry> entries_;
};

// One key of one limit, through the real store.
struct Subject {
  explicit Subject(const Shape& shape) : counters("test", shape, {}) {}

  DecisionEntry ask(Units quota, Units cost, Instant now) {
    Decision decision = testing::decision_on(
        {{&counters, counters.shared_key(), rule_of(counters.shape(), quota), cost}});
    store.decide(decision, now);
    return decision.entries[0];
  }

  Counters counters;
  LocalStore store;
};

Instant at(Duration time) { return {SteadyTime(time), WallTime(time)}; }

struct Dice {
  std::mt19937_64 random;
  std::int64_t up_to(std::int64_t most) { return static_cast<std::int64_t>(random() % (most + 1)); }
  bool one_in(std::int64_t count) { return up_to(count - 1) == 0; }
  Duration pause() { return step * (one_in(20) ? up_to(15'000) : up_to(3) * up_to(400)); }
};

}  // namespace

TEST_CASE("windows agree with the model through refunds, sweeps and changes of quota") {
  const Shape shape = shapes.at(GENERATE(0, 1, 2, 3));
  Dice dice{std::mt19937_64(GENERATE(range(0, 6)))};
  Subject subject(shape);
  WindowModel model(shape);
  std::list<std::pair<DecisionEntry, std::size_t>> open;
  Duration now = 1000h;
  Units quota = 12;

  for (int round = 0; round < 500; ++round) {
    now += dice.pause();
    if (dice.one_in(50)) quota = 3 + dice.up_to(20);
    if (dice.one_in(10)) subject.counters.sweep(at(now));
    if (!open.empty() && dice.one_in(5)) {
      const auto refunded = std::next(open.begin(), dice.up_to(std::ssize(open) - 1));
      subject.store.settle(refunded->first, 0, at(now));
      model.refund(refunded->second);
      open.erase(refunded);
    }
    const Units cost = 1 + dice.up_to(2);
    const DecisionEntry entry = subject.ask(quota, cost, at(now));
    CAPTURE(static_cast<int>(shape.algorithm), shape.cells, round);
    REQUIRE(entry.result.charged == (model.used(now) + cost <= quota));
    if (entry.result.charged) {
      const std::size_t position = model.charge(cost, now);
      if (dice.one_in(4)) open.emplace_back(entry, position);
    } else {
      REQUIRE(model.used(now + entry.result.wait) + cost <= quota);
      REQUIRE(model.used(now + entry.result.wait - 1ns) + cost > quota);
    }
    REQUIRE(entry.result.usage.used == model.used(now));
  }
}

TEST_CASE("a token bucket agrees with one that drips every millisecond") {
  Dice dice{std::mt19937_64(GENERATE(range(0, 6)))};
  const Units quota = 3 + dice.up_to(30);
  constexpr Units token = period / step;
  Subject subject(shapes[4]);
  Duration now = 1000h;
  Units level = quota * token;

  for (int round = 0; round < 500; ++round) {
    for (const Duration until = now + dice.pause(); now < until; now += step) {
      level = std::min(level + quota, quota * token);
    }
    if (dice.one_in(10)) subject.counters.sweep(at(now));
    const Units cost = 1 + dice.up_to(2);
    DecisionEntry entry = subject.ask(quota, cost, at(now));
    REQUIRE(entry.result.charged == (level >= cost * token));
    if (!entry.result.charged) {
      const Units drips = (cost * token - level + quota - 1) / quota;
      REQUIRE(std::chrono::ceil<std::chrono::milliseconds>(entry.result.wait).count() == drips);
    } else if (dice.one_in(5)) {
      subject.store.settle(entry, 0, at(now));
    } else {
      level -= cost * token;
    }
    REQUIRE(entry.result.usage.remaining == level / token);
  }
}

TEST_CASE("a sliding window never admits more than its quota in any span of one period") {
  Dice dice{std::mt19937_64(GENERATE(range(0, 4)))};
  Subject subject({Algorithm::sliding_window, false, GENERATE(1U, 3U, 7U, 100U), period});
  std::vector<Duration> admitted;
  for (Duration now = 1h; now < 1h + 30 * period; now += dice.pause() / 2 + 1ns) {
    if (subject.ask(8, 1, at(now)).result.charged) admitted.push_back(now);
  }
  REQUIRE(admitted.size() > 60);
  for (std::size_t index = 8; index < admitted.size(); ++index) {
    REQUIRE(admitted[index] - admitted[index - 8] >= period);
  }
}

TEST_CASE("however the wall clock steps, a wait is at most a period, and is enough") {
  const Shape shape = shapes.at(GENERATE(0, 1, 2, 3, 4));
  Dice dice{std::mt19937_64(GENERATE(range(0, 4)))};
  Subject subject(shape);
  Instant now = at(500'000h);
  int refusals = 0;
  for (int round = 0; round < 500; ++round) {
    now = now + dice.pause() / 4;
    if (dice.one_in(8)) now.wall += (dice.up_to(2000) - 1000) * (dice.one_in(2) ? 1s : 1h);
    const DecisionEntry entry = subject.ask(4, 1, now);
    if (entry.result.charged) continue;
    ++refusals;
    REQUIRE(entry.result.wait <= period);
    if (!dice.one_in(3)) continue;
    now = now + entry.result.wait;
    REQUIRE(subject.ask(4, 1, now).result.charged);
  }
  CHECK(refusals > 20);
}

TEST_CASE("a worker that read the clock before the window's edge does not reopen the window") {
  Subject subject(shapes[0]);
  const Duration edge = 1000h;
  REQUIRE(subject.ask(1, 1, at(edge - 1s)).result.charged);
  REQUIRE(subject.ask(1, 1, at(edge)).result.charged);
  CHECK_FALSE(subject.ask(1, 1, at(edge - 1us)).result.charged);
  CHECK_FALSE(subject.ask(1, 1, {SteadyTime(edge + 1us), WallTime(edge - 1us)}).result.charged);
  CHECK_FALSE(subject.ask(1, 1, at(edge + 2us)).result.charged);
}

TEST_CASE("a refund goes only to what was charged") {
  Subject subject(shapes.at(GENERATE(0, 1, 2, 3, 4)));
  DecisionEntry old = subject.ask(5, 5, at(1000h));
  REQUIRE(subject.ask(5, 5, at(1000h + period)).result.charged);
  subject.store.settle(old, 0, at(1000h + period));
  CHECK_FALSE(subject.ask(5, 1, at(1000h + period)).result.charged);
}

TEST_CASE("the largest quotas, costs and periods do not overflow") {
  Shape shape = shapes.at(GENERATE(0, 1, 2, 3, 4));
  shape.period = GENERATE(Duration(1ms), Duration(3660 * 24h));
  const Units quota = GENERATE(Units{1}, max_units);
  Subject subject(shape);
  DecisionEntry entry = subject.ask(quota, quota, at(500'000h));
  REQUIRE(entry.result.charged);
  subject.store.settle(entry, max_units, at(500'000h));
  const DecisionEntry refused = subject.ask(quota, 1, at(500'000h));
  CHECK_FALSE(refused.result.charged);
  CHECK(refused.result.wait > Duration());
  CHECK(refused.result.usage.remaining == 0);
}

}  // namespace penstock::limit
