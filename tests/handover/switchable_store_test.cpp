#include "handover/switchable_store.hpp"

#include "support/catch.hpp"
#include "support/decision.hpp"

namespace penstock::handover {

using namespace std::chrono_literals;

namespace {

// Admits everything, and has yet to deliver something for as long as the test says.
struct SlowStore final : limit::Store {
  limit::Verdict decide(limit::Decision& /*decision*/, Instant /*now*/) override {
    return limit::Verdict::admitted;
  }
  void withdraw(limit::Decision& /*decision*/) override {}
  void settle(limit::DecisionEntry& /*entry*/, limit::Units /*cost*/, Instant /*now*/) override {}
  bool is_idle() const override { return ++looks >= idle_from_look; }

  mutable int looks = 0;
  int idle_from_look = 0;
};

}  // namespace

TEST_CASE("the switch waits for the shared store to take its refunds, but not for ever") {
  net::Loop loop;
  StoreSwitch stores;
  auto own = std::make_unique<SlowStore>();
  SlowStore& slow = *own;
  slow.idle_from_look = GENERATE(2, std::numeric_limits<int>::max());
  const SwitchableStore store(stores, loop, std::move(own));

  std::optional<int> looks;
  stores.on_exported([&] { looks = slow.looks; });
  loop.run_until([&] { return looks.has_value(); });
  CHECK(looks >= 2);
  CHECK(looks <= slow.idle_from_look);
}

TEST_CASE("after an upgrade a request may wait for a slot of the node's, but not of the store's") {
  net::Loop loop;
  StoreSwitch stores;
  SwitchableStore store(stores, loop, std::make_unique<SlowStore>());
  stores.has_predecessor = true;
  const limit::Rule slots{.shape = {.algorithm = limit::Algorithm::concurrency}};
  limit::Decision decision =
      testing::decision_on({{.rule = slots}, {.rule = slots, .is_shared = true}});
  store.decide(decision, loop.now());
  CHECK(decision.entries[0].max_wait() > 0s);
  CHECK(decision.entries[1].max_wait() == 0s);
}

TEST_CASE(
    "a settlement during the switch reaches the new process once, and is kept if that fails") {
  net::Loop loop;
  StoreSwitch stores;
  SwitchableStore store(stores, loop, std::make_unique<limit::LocalStore>());
  limit::Registry registry;
  const auto counters = registry.open("tokens", {limit::Algorithm::fixed_window, false, 0, 1h});
  limit::Decision decision = testing::decision_on({{.counters = counters.get(),
                                                    .key = counters->shared_key(),
                                                    .rule = {counters->shape(), 99, 99},
                                                    .provisional = true}});
  limit::DecisionEntry reading = decision.entries[0];
  REQUIRE(store.decide(decision, loop.now()) == limit::Verdict::admitted);

  counters->set_exporting(true);
  std::vector<Message> sent;
  bool has_switched = false;
  stores.hand_over({std::make_shared<LimitCodec>(registry),
                    [&](Message message) { sent.push_back(std::move(message)); }},
                   [&] { has_switched = true; });
  loop.run_until([&] { return has_switched; });
  store.settle(decision.entries[0], 50, loop.now());
  CHECK(counters->export_changes().empty());
  REQUIRE(sent.size() == 1);
  CHECK(sent[0].at("cost") == 50);

  GENERATE(false, true) ? stores.take_back() : stores.on_exported([] {});
  loop.run_until([&] { return store.is_idle(); });
  limit::LocalStore().read(reading, loop.now());
  CHECK(reading.result.usage.used == 50);
}

}  // namespace penstock::handover
