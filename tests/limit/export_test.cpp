#include <list>
#include <random>

#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "support/catch.hpp"
#include "support/decision.hpp"

namespace penstock::limit {
namespace {

using namespace std::chrono_literals;

// Seeded traffic: charges, late costs, resets and sweeps.
struct Traffic {
  // Returns what a caller would have been told.
  std::tuple<Verdict, Units, Duration, bool> step(Counters& counters) {
    now = now + Duration(random() % 20'000'000);
    const Digest key = counters.digester()(std::to_string(random() % 40));
    const bool is_concurrency = counters.shape().algorithm == Algorithm::concurrency;
    if (random() % 50 == 0) counters.reset(key, now);
    if (random() % 200 == 0) counters.sweep(now);
    if (!in_flight.empty() && random() % 2 == 0) {
      const auto ended = std::next(in_flight.begin(), std::ptrdiff_t(random() % in_flight.size()));
      // It may have been charged in the counters that these were copied from.
      CounterCheck check = ended->check;
      check.counters = &counters;
      DecisionEntry moved(check);
      moved.charge = ended->charge;
      LocalStore().settle(moved, is_concurrency ? 0 : Units(random() % 3), now);
      in_flight.erase(ended);
    }
    Decision decision = testing::decision_on({{.counters = &counters,
                                               .key = key,
                                               .rule = {counters.shape(), 4, 4},
                                               .ban = is_concurrency ? 0s : 3s,
                                               .provisional = !is_concurrency}});
    const DecisionEntry& entry = decision.entries[0];
    const Verdict verdict = LocalStore().decide(decision, now);
    if (entry.result.charged) in_flight.push_back(entry);
    return {verdict, entry.result.usage.used, entry.result.wait, entry.result.banned};
  }

  std::mt19937_64 random;
  Instant now{SteadyTime(100h), WallTime(500'004h)};
  std::list<DecisionEntry> in_flight;
};

}  // namespace

TEST_CASE("counters that are exported under traffic go on exactly as the originals would") {
  const Shape shape = GENERATE(
      Shape{Algorithm::fixed_window, true, 0, 5s}, Shape{Algorithm::fixed_window, false, 0, 5s},
      Shape{Algorithm::sliding_window, false, 10, 5s}, Shape{Algorithm::token_bucket, false, 0, 5s},
      Shape{Algorithm::concurrency});
  const Digester digester(Digester::Key{7});
  Counters old("limit", shape, digester);
  Counters taken_over("limit", shape, digester);
  Traffic traffic{std::mt19937_64(GENERATE(1, 2, 3))};
  const auto send = [&](const std::vector<Records>& all) {
    for (const Records& records : all) REQUIRE(taken_over.import(records, traffic.now));
  };

  for (int count = 0; count < 500; ++count) traffic.step(old);
  old.set_exporting(true);
  for (std::size_t part = 0; part < Counters::part_count; ++part) {
    send(old.export_part(part));
    traffic.step(old);
  }
  send(old.export_changes());
  for (int count = 0; count < 20; ++count) traffic.step(old);
  send(old.export_changes());

  Traffic same = traffic;
  for (int count = 0; count < 1000; ++count) REQUIRE(traffic.step(old) == same.step(taken_over));
}

}  // namespace penstock::limit
