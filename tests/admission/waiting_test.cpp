// Slots, lines and holds.
#include <random>

#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {

using namespace std::chrono_literals;

TEST_CASE("a concurrency slot is held until the request ends") {
  Gateway gateway(with_limit("{concurrency: 2}"));
  const auto first = gateway.start();
  const auto second = gateway.start();
  second->respond(200);
  CHECK(second->header("RateLimit-Policy") == R"("/";q=2;qu="concurrent-requests")");
  CHECK(gateway.call()->header("Retry-After") == "1");
  first->end(false);
  CHECK(gateway.statuses(2) == "200 200");
}

TEST_CASE("waiters queue in order, and only while their turn is within max_wait") {
  const std::string algorithm = GENERATE("fixed-window", "sliding-window", "token-bucket");
  Gateway gateway(with_limit("{rate: 1/s, max_wait: 2s, algorithm: " + algorithm + "}"));
  const SteadyTime start = gateway.now.steady;
  REQUIRE(gateway.statuses(1) == "200");
  const auto first = gateway.start();
  const auto second = gateway.start();
  CHECK(first->step.until == start + 1s);
  CHECK(second->step.until == start + 2s);
  CHECK(gateway.call()->header("Retry-After") == "3");

  gateway.pass(1s);
  const auto newcomer = gateway.start();
  second->resume();
  CHECK(newcomer->is_waiting());
  CHECK(second->is_waiting());
  first->resume();
  CHECK(first->is_forwarded());

  // One that gives up has cost nothing, and the next moves up.
  second->end(false);
  CHECK(gateway.woken.back() == 5);
  newcomer->resume();
  CHECK(newcomer->step.until == start + 2s);
}

TEST_CASE("a freed slot wakes the first waiter, and a waiter's time runs out") {
  Gateway gateway(with_limit("{concurrency: 1, max_wait: 5s}"));
  const auto running = gateway.start();
  const auto first = gateway.start();
  const auto second = gateway.start();
  running->end();
  CHECK(gateway.woken == std::vector<std::uint64_t>{2});
  second->resume();
  CHECK(second->is_waiting());
  first->resume();
  CHECK(first->is_forwarded());
  gateway.pass(5s);
  second->resume();
  CHECK(second->status() == 429);
}

TEST_CASE("waiters on several limits all get through, within every limit") {
  Gateway gateway(
      with_limit("[{concurrency: 2, max_wait: 1h}, {rate: 3/s, max_wait: 1h, per: ip}, {rate: "
                 "4/2s, max_wait: 1h}]"));
  std::mt19937 random(GENERATE(1, 2, 3));
  std::vector<std::unique_ptr<Call>> calls;
  calls.reserve(40);
  for (int count = 0; count < 40; ++count) {
    calls.push_back(gateway.start({.from = "192.0.2." + std::to_string(random() % 3)}));
  }
  const auto is_running = [](const auto& call) { return call && call->is_forwarded(); };
  const SteadyTime start = gateway.now.steady;
  for (int ended = 0; ended < 40; gateway.pass(50ms)) {
    REQUIRE(gateway.now.steady < start + 25s);
    REQUIRE(std::ranges::count_if(calls, is_running) <= 2);
    for (auto& call : calls) {
      if (is_running(call) && random() % 2 == 0) {
        call.reset();
        ++ended;
      }
    }
    const auto woken = std::exchange(gateway.woken, {});
    for (std::size_t index = 0; index < calls.size(); ++index) {
      Call* const call = calls[index].get();
      if (call == nullptr || !call->is_waiting()) continue;
      if (call->step.until <= gateway.now.steady || std::ranges::count(woken, index + 1) > 0) {
        call->resume();
      }
    }
  }
  CHECK(gateway.now.steady >= start + 18s);
}

TEST_CASE("the line is bounded") {
  Gateway gateway(with_limit("{concurrency: 1, max_wait: 1min}"));
  std::vector<std::unique_ptr<Call>> calls(10'001);
  for (auto& call : calls) call = gateway.start();
  CHECK(calls.back()->is_waiting());
  CHECK(gateway.statuses(1) == "429");
}

TEST_CASE("jitter holds only those admitted at a window's start") {
  Gateway gateway(with_limit("{rate: 50/min, jitter: 2s}"));
  std::vector<std::unique_ptr<Call>> held(50);
  for (auto& call : held) call = gateway.start();
  const auto until = [](const auto& call) { return call->step.until; };
  CHECK(until(*std::ranges::min_element(held, {}, until)) < gateway.now.steady + 500ms);
  CHECK(until(*std::ranges::max_element(held, {}, until)) > gateway.now.steady + 1500ms);
  CHECK(gateway.statuses(1) == "429");

  held[0]->end(false);
  gateway.pass(2s);
  held[1]->resume();
  CHECK(held[1]->is_forwarded());
  CHECK(gateway.statuses(2) == "200 429");
}

}  // namespace penstock::testing
