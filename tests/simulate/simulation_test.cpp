#include "simulate/simulation.hpp"

#include <format>
#include <numeric>

#include "config/load.hpp"
#include "simulate/boundary.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::simulate {
namespace {

using namespace std::chrono_literals;
using testing::with_limit;

// JSON lines, so many milliseconds after a full hour. `more` is further fields, each after a comma.
std::string logged(int count, int millisecond, const std::string& more = "") {
  std::string lines;
  while (count-- > 0) {
    lines += std::format(R"({{"start_time":{},"method":"GET","path":"/","ip":"192.0.2.1"{}}})",
                         1'800'000'000'000 + millisecond, more) +
             "\n";
  }
  return lines;
}

Report simulated(const std::string& yaml, const std::string& log, bool compare = false) {
  const testing::Scratch scratch;
  const auto load = [&] {
    const config::Loaded loaded =
        config::load_text(yaml, "routes.yaml", {upstream::ServerAddress{}});
    if (!loaded.policy) throw std::invalid_argument(loaded.errors.front());
    return loaded.policy;
  };
  return run({load, {scratch.write("log", log)}, compare});
}

std::string compared(const LimitReport& limit) {
  std::string text;
  for (const auto& [algorithm, refused, callers] : limit.comparisons) {
    text += std::format("{} {}; ", algorithm, refused);
  }
  return text;
}

TEST_CASE("Each algorithm meets the boundary burst in its own way, at any period") {
  const Boundary boundary =
      simulate_boundary(GENERATE("100/s", "100/7ms", "100 per minute", "100/week", "100/month"));
  REQUIRE(boundary.trials.size() == 4);
  const auto figures = [&](const BoundaryTrial& trial) {
    return std::format("{} {} {} {}", trial.name, trial.admitted.size(), trial.refused.size(),
                       boundary.peak_rate(trial));
  };
  CHECK(figures(boundary.trials[0]) == "fixed-window 200 0 1000");
  CHECK(figures(boundary.trials[2]) == "sliding-window 100 100 500");
  // The full bucket, and what it earns between the first request and the last.
  CHECK(figures(boundary.trials[3]) == "token-bucket 119 81 595");
  CHECK(boundary.trials[1].admitted.size() == 200);
  CHECK(boundary.peak_rate(boundary.trials[1]) < 650);
  CHECK(boundary.trials[1].admitted.back() <= boundary.part() + boundary.jitter());
}

TEST_CASE("A boundary needs a rate that can be tried") {
  const std::string rate = GENERATE("", "fast", "0/s", "unlimited", "100001/s", "1/s}}, {path: /a");
  CHECK_THROWS_AS(simulate_boundary(rate), logs::BadInput);
}

TEST_CASE("Requests wait as they would in the gateway") {
  const Report report = simulated(with_limit("{rate: 2/s, max_wait: 2s}"), logged(8, 0));
  CHECK(report.totals.admitted == 6);
  CHECK(report.totals.delayed == 4);
  CHECK(report.totals.longest_delay == 2s);
  CHECK(report.limits[0].refused == 2);
}

TEST_CASE("A slot is held for the logged duration, and then wakes the next in line") {
  const std::string slow = R"(,"duration":300)";
  CHECK(simulated(with_limit("{concurrency: 2}"),
                  logged(3, 0, slow) + logged(1, 299, slow) + logged(3, 300, slow))
            .totals.admitted == 4);
  const Totals queued =
      simulated(with_limit("{concurrency: 1, max_wait: 700ms}"), logged(5, 0, slow)).totals;
  CHECK(queued.admitted == 3);
  CHECK(queued.refused == 2);
  CHECK(queued.longest_delay == 600ms);
}

TEST_CASE("Costs settle on the logged status and response headers") {
  CHECK(simulated(with_limit("{rate: 2/min, count_statuses: [401]}"),
                  logged(9, 0, R"(,"status":200)") + logged(3, 1, R"(,"status":401)"))
            .totals.refused == 1);
  CHECK(simulated(with_limit("{rate: 100/min, cost: {reserve: 1, from: 'header:X-Cost'}}"),
                  logged(5, 0, R"(,"sent_http_x_cost":"40")"))
            .totals.admitted == 3);
}

TEST_CASE("A limit that the log lacks the data for is named, and hides nothing from the others") {
  const Report report = simulated(
      with_limit(
          "[{name: a, rate: 1/min, per: 'header:X-Key', missing: reject}, {concurrency: 1}, "
          "{name: b, rate: 1/min, per: [ip, 'body:email']}, {name: c, rate: 3/min, per: ip}]"),
      logged(5, 0));
  REQUIRE(report.limits.size() == 4);
  CHECK(report.limits[0].missing_fields == std::vector<std::string>{"header:x-key"});
  CHECK(report.limits[1].missing_fields == std::vector<std::string>{"duration"});
  CHECK(report.limits[2].missing_fields == std::vector<std::string>{"body:email"});
  CHECK(report.limits[3].refused == 2);
  CHECK(report.totals.admitted == 3);
}

TEST_CASE("Clients are known by any one of their keys, and compared without their burst") {
  const Report report = simulated(R"(
clients:
  key: ['header:Authorization', 'header:X-Key']
  list: [{name: acme, keys: [secret], rates: {pace: 3/month}}]
limits:
  pace: {rate: 2/month, per: client, algorithm: token-bucket, burst: 8}
routes: [{path: /, limit: pace}]
)",
                                  logged(10, 0, R"(,"http_x_key":"secret")"), true);
  CHECK(report.limits[0].most_refused.at(0).who == "acme");
  CHECK(compared(report.limits[0]) == "fixed-window 7; sliding-window 7; token-bucket 2; ");
}

TEST_CASE("Comparing tries every algorithm on the same requests") {
  const Report report = simulated(with_limit("10/s"), logged(10, 900) + logged(10, 1100), true);
  CHECK(report.totals.refused == 0);
  CHECK(compared(report.limits[0]) == "fixed-window 0; sliding-window 10; token-bucket 8; ");
}

TEST_CASE("A dry run is counted and refuses nothing") {
  const Report report = simulated(with_limit("{rate: 1/s, dry_run: true}"), logged(3, 0));
  CHECK(report.limits[0].refused == 2);
  CHECK(report.totals.admitted == 3);
}

TEST_CASE("Whole seconds are noted only where they are too coarse") {
  const auto is_noted = [](const std::string& limit) {
    const std::string log = R"(::1 - - [02/Jan/2027:15:04:05 +0000] "GET / HTTP/1.1" 200 1)";
    return !simulated(with_limit(limit), log).limits[0].notes.empty();
  };
  CHECK(is_noted("10/100ms"));
  CHECK(is_noted("{rate: 5/s, algorithm: token-bucket}"));
  CHECK(!is_noted("5/s"));
  CHECK(!is_noted("{rate: 5/h, algorithm: sliding-window}"));
  CHECK(simulated(with_limit("10/100ms"), logged(1, 0)).limits[0].notes.empty());
}

TEST_CASE("The most refused caller is found among more callers than are kept") {
  LimitStats stats{nullptr, Timeline(WallTime())};
  for (std::uint64_t key = 1; key <= 2 * LimitStats::max_callers; ++key) {
    stats.record_refusal({{key, 0}, {}, {0, key}});
    if (key % 1000 == 0) stats.record_refusal({{0, 1}, {}, {1, 7}});
  }
  CHECK(!stats.ranking.is_exact());
  CHECK(stats.most_refused(2).at(0).payload.location.file == 1);
  CHECK(stats.most_refused(2).at(0).count == 200);
}

TEST_CASE("A timeline loses no count as it widens") {
  const WallTime first = testing::utc("2027-01-02 15:04:05");
  Timeline timeline(first);
  for (int step = 0; step < 1000; ++step) ++timeline.at(first + 7s * step * step).refused;
  CHECK(timeline.bars().size() <= Timeline::max_bars);
  CHECK(timeline.width() == 24h);
  CHECK(timeline.bars().front().refused == 68);
  CHECK(std::accumulate(timeline.bars().begin(), timeline.bars().end(), std::uint64_t{},
                        [](std::uint64_t sum, Bar bar) { return sum + bar.refused; }) == 1000);
}

TEST_CASE("Nobody is rejected as unknown for a key that the log does not record") {
  const std::string config = R"(
clients: {key: 'header:X-Key', unknown: reject, list: [{name: acme, keys: [secret]}]}
routes: [{path: /, limit: {rate: 3/min, per: ip}}]
)";
  const Report unrecorded = simulated(config, logged(5, 0));
  CHECK(unrecorded.totals.admitted == 3);
  CHECK(unrecorded.notes.at(0).contains("`unknown: reject` was left out"));
  const std::string in_body = R"(
clients: {key: ['body:k', 'query:k'], unknown: reject, list: [{name: acme, keys: [secret]}]}
routes: [{path: /}]
)";
  CHECK(simulated(in_body, logged(5, 0)).totals.admitted == 5);
  const Report recorded = simulated(
      config, logged(1, 0, R"(,"http_x_key":"secret")") + logged(4, 0, R"(,"http_x_key":"x")"));
  CHECK(recorded.totals.admitted == 1);
  CHECK(recorded.notes.empty());
}

}  // namespace
}  // namespace penstock::simulate
