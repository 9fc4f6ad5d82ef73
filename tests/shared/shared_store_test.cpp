#include "shared/shared_store.hpp"

#include <ranges>

#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "net/loop.hpp"
#include "net/socket.hpp"
#include "shared/background_writer.hpp"
#include "shared/real_server.hpp"
#include "shared/store_status.hpp"
#include "support/catch.hpp"
#include "support/decision.hpp"

namespace penstock::shared {
namespace {

using namespace std::chrono_literals;
using limit::Algorithm;
using limit::CountedBy;
using limit::CounterCheck;
using limit::DecisionEntry;
using limit::Purpose;
using limit::Verdict;
using OnFailure = StoreSettings::OnFailure;

// Windows that begin with their first request, so that none ends during a test.
constexpr limit::Shape window{.period = 24h};
constexpr limit::Shape sliding{Algorithm::sliding_window, false, 10, 24h};
constexpr limit::Shape bucket{Algorithm::token_bucket, false, 0, 24h};

bool is_from_store(const DecisionEntry& entry) {
  return entry.result.counted_by == CountedBy::store;
}

StoreSettings settings_for(const RealServer& server, bool is_cluster = false) {
  StoreSettings settings;
  settings.timeout = 20s;
  settings.primary.server = {.host = "127.0.0.1", .port = server.port()};
  if (is_cluster) settings.layout = StoreSettings::Layout::cluster;
  if (is_cluster) settings.seeds = {settings.primary};
  return settings;
}

// A gateway with one limit of 10, which it shares if it has settings for a store.
struct TestNode final : limit::AnswerListener {
  TestNode(const limit::Shape& shape, const std::optional<StoreSettings>& settings)
      : counters(std::make_shared<limit::Counters>("limit", shape, Digester())) {
    store = settings ? open_shared_store(loop, status.emplace(*settings))
                     : std::make_unique<limit::LocalStore>();
  }

  CounterCheck check(limit::Units cost = 1, int caller = 0) const {
    return {.counters = counters.get(),
            .key = counters->digester()(std::to_string(caller)),
            .rule = {counters->shape(), 10, 10},
            .cost = cost,
            .is_shared = status.has_value(),
            .fingerprint = fingerprint_of(std::to_string(caller))};
  }

  // The answers are left in `entries`.
  Verdict decide(Purpose purpose, const std::vector<CounterCheck>& checks) {
    limit::Decision decision = testing::decision_on(checks, purpose);
    decision.listener = this;
    Verdict verdict{};
    for (;;) {
      is_answered = false;
      loop.handle_event([&] { verdict = store->decide(decision, loop.now()); });
      if (verdict != Verdict::pending) break;
      loop.run_until([&] { return is_answered || loop.now().steady > decision.ask_again; });
    }
    entries = std::move(decision.entries);
    return verdict;
  }

  DecisionEntry answer(Purpose purpose, const CounterCheck& asked) {
    REQUIRE(decide(purpose, {asked}) != Verdict::unavailable);
    return entries[0];
  }

  void settle(DecisionEntry entry, limit::Units cost) {
    loop.handle_event([&] { store->settle(entry, cost, loop.now()); });
    loop.run_until([&] { return store->is_idle(); });
  }

  limit::Units used() { return answer(Purpose::read, check()).result.usage.used; }
  void on_answered() override { is_answered = true; }

  std::shared_ptr<limit::Counters> counters;
  std::optional<StoreStatus> status;
  net::Loop loop;
  std::unique_ptr<limit::Store> store;
  std::vector<DecisionEntry> entries;
  bool is_answered = false;
};

// Runs the test on a node that counts alone, and on one that counts in Redis.
void on_either_store(const limit::Shape& shape, const auto& test) {
  const RealServer server;
  for (const bool is_shared : {false, true}) {
    CAPTURE(is_shared, shape.algorithm);
    TestNode node(shape, is_shared ? std::optional(settings_for(server)) : std::nullopt);
    test(node);
  }
}

}  // namespace

TEST_CASE("a reset lifts a ban, and what was reserved before it is not given back twice") {
  const limit::Shape monthly{.follows_clock = true, .period = 720h};
  on_either_store(GENERATE_COPY(monthly, window, sliding, bucket), [](TestNode& node) {
    CounterCheck request = node.check(4);
    request.ban = 1h;
    CounterCheck reservation = request;
    reservation.provisional = true;
    const DecisionEntry old = node.answer(Purpose::charge, reservation);
    REQUIRE(node.answer(Purpose::charge, request).result.charged);
    request.cost = 7;
    REQUIRE(node.answer(Purpose::charge, request).result.banned);
    REQUIRE(node.answer(Purpose::read, request).result.banned);

    const DecisionEntry cleared = node.answer(Purpose::reset, request);
    CHECK((cleared.result.usage.remaining == 10 && !cleared.result.banned &&
           !cleared.result.lacked_room));
    const DecisionEntry fresh = node.answer(Purpose::charge, reservation);
    node.settle(old, 0);
    CHECK(node.used() == 4);
    // The new reservation is still known to be unsettled, and so earns no ban.
    CHECK_FALSE(node.answer(Purpose::charge, request).result.banned);
    node.settle(fresh, 1);
    CHECK(node.used() == 1);
  });
}

TEST_CASE("a reset leaves requests in flight their slots") {
  on_either_store({Algorithm::concurrency}, [](TestNode& node) {
    const DecisionEntry running = node.answer(Purpose::charge, node.check(3));
    CHECK(node.answer(Purpose::reset, node.check()).result.usage.used == 3);
    node.settle(running, 0);
    CHECK(node.used() == 0);
  });
}

TEST_CASE("a read under another rule changes neither a counter nor its copy") {
  on_either_store(bucket, [](TestNode& node) {
    CounterCheck request = node.check(10);
    request.ban = 1h;
    node.answer(Purpose::charge, request);
    REQUIRE(node.answer(Purpose::charge, request).result.banned);
    CounterCheck generous = request;
    generous.rule.quota = limit::max_units;
    generous.ban = 1us;
    CHECK(node.answer(Purpose::read, generous).result.usage.used == 0);

    DecisionEntry copy(request);
    limit::LocalStore().read(copy, node.loop.now());
    for (const DecisionEntry& seen : {copy, node.answer(Purpose::read, request)}) {
      CHECK((seen.result.usage.used == 10 && seen.result.banned));
    }
  });
}

TEST_CASE("thousands of counters are read at once, and a reset reaches a node that refuses") {
  const bool is_cluster = GENERATE(false, true);
  const RealServer server(is_cluster);
  TestNode worker(window, settings_for(server, is_cluster));
  TestNode admin(window, settings_for(server, is_cluster));
  worker.answer(Purpose::charge, worker.check(10));
  worker.answer(Purpose::charge, worker.check(3, 2999));

  std::vector<CounterCheck> checks(3000);
  for (int caller = 0; caller < 3000; ++caller) checks[caller] = admin.check(1, caller);
  REQUIRE(admin.decide(Purpose::read, checks) == Verdict::admitted);
  const auto& entries = admin.entries;
  CHECK(std::ranges::count_if(entries, is_from_store) == 3000);
  CHECK((entries[0].result.lacked_room && entries[1].result.usage.used == 0 &&
         entries[2999].result.usage.used == 3));
  CHECK(admin.counters->size() == 2);

  REQUIRE_FALSE(worker.answer(Purpose::charge, worker.check()).result.charged);
  admin.answer(Purpose::reset, admin.check());
  const SteadyTime second_later = worker.loop.now().steady + 1s;
  worker.loop.run_until(
      [&] { return worker.loop.now().steady > second_later - 2 * net::Loop::tick; });
  CHECK(worker.answer(Purpose::charge, worker.check()).result.usage.used == 1);
}

TEST_CASE("without the store a reset fails, a read says so, and the admin's failure is no outage") {
  RealServer server;
  StoreSettings settings = settings_for(server);
  settings.on_failure = GENERATE(OnFailure::local, OnFailure::allow, OnFailure::deny);
  TestNode node(window, settings);
  node.answer(Purpose::charge, node.check(3));
  server.stop();
  // First while the call is under way, and then when the store is known to be down.
  for (int round = 0; round < 2; ++round) {
    const std::vector checks{node.check()};
    CHECK(node.decide(Purpose::reset, checks) == Verdict::unavailable);
  }
  const std::vector checks{node.check()};
  if (settings.on_failure == OnFailure::deny) {
    CHECK(node.decide(Purpose::read, checks) == Verdict::unavailable);
  } else {
    CHECK(node.decide(Purpose::read, checks) == Verdict::admitted);
    CHECK((node.entries[0].result.counted_by == CountedBy::fallback &&
           node.entries[0].result.usage.used == 3));
  }
  CHECK((node.status->is_up() && node.status->outages == 0 && node.status->fallbacks == 0));
}

TEST_CASE("an outage keeps the counts of so many callers, and says how many more there were") {
  RealServer server;
  server({"CONFIG", "SET", "maxmemory", "1"});
  TestNode node(window, settings_for(server));
  constexpr int last_kept = BackgroundWriter::max_backlog - 1;

  const auto admits = [&](int caller) {
    limit::Decision decision = testing::decision_on({node.check(1, caller)});
    return node.store->decide(decision, node.loop.now()) == Verdict::admitted;
  };
  CHECK(std::ranges::all_of(std::views::iota(0, last_kept + 4), admits));
  // A caller that is already kept takes no more room.
  CHECK(admits(0));
  CHECK(node.status->dropped_adjustments == 3);

  // Sending them all would take long, and those that are asked about go first.
  server({"CONFIG", "SET", "maxmemory", "0"});
  const SteadyTime deadline = node.loop.now().steady + 20s;
  node.loop.run_until([&] { return !node.store->is_idle() || node.loop.now().steady > deadline; });
  const std::vector checks{node.check(), node.check(1, last_kept), node.check(1, last_kept + 1)};
  node.decide(Purpose::read, checks);
  const auto& entries = node.entries;
  CHECK(std::ranges::count_if(entries, is_from_store) == 3);
  CHECK(std::array{entries[0].result.usage.used, entries[1].result.usage.used,
                   entries[2].result.usage.used} == std::array<limit::Units, 3>{2, 1, 0});
}

TEST_CASE("a shared store lets go of a limit that is no longer used") {
  const net::Socket silent = net::Socket::listen({*IpAddress::parse("127.0.0.1"), 0}, false);
  StoreSettings settings{.on_failure = StoreSettings::OnFailure::deny};
  settings.primary.server = {.host = "127.0.0.1", .port = silent.local_endpoint().port()};
  StoreStatus status(settings);
  net::Loop loop;
  const auto store = open_shared_store(loop, status);

  const limit::Rule rule{.shape = {.period = 1h}, .quota = 1, .capacity = 1};
  auto counters = std::make_shared<limit::Counters>("removed", rule.shape, Digester());
  limit::Decision decision =
      testing::decision_on({{.counters = counters.get(), .rule = rule, .is_shared = true}});
  REQUIRE(store->decide(decision, loop.now()) == limit::Verdict::unavailable);
  REQUIRE(counters.use_count() == 2);

  const SteadyTime deadline = loop.now().steady + 20s;
  loop.run_until([&] { return counters.use_count() == 1 || loop.now().steady > deadline; });
  CHECK(counters.use_count() == 1);
}

}  // namespace penstock::shared
