#include "handover/switchable_store.hpp"

#include "support/catch.hpp"

namespace penstock::handover {

using namespace std::chrono_literals;

TEST_CASE(
    "a settlement during the switch reaches the new process once, and is kept if that fails") {
  net::Loop loop;
  StoreSwitch stores;
  SwitchableStore store(stores, loop, std::make_unique<limit::LocalStore>());
  limit::Registry registry;
  const auto counters = registry.open("tokens", {limit::Algorithm::fixed_window, false, 0, 1h});
  limit::Petition petition{{{counters.get(), counters->shared_key(), {counters->shape(), 99, 99}}}};
  petition.claims[0].provisional = true;
  limit::Claim reading = petition.claims[0];
  REQUIRE(store.decide(petition, loop.now()) == limit::Verdict::admitted);

  counters->set_exporting(true);
  std::vector<Message> sent;
  bool has_switched = false;
  stores.hand_over({std::make_shared<Catalog>(registry),
                    [&](Message message) { sent.push_back(std::move(message)); }},
                   [&] { has_switched = true; });
  loop.run_until([&] { return has_switched; });
  store.settle(petition.claims[0], 50, loop.now());
  CHECK(counters->export_changes().empty());
  REQUIRE(sent.size() == 1);
  CHECK(sent[0].at("cost") == 50);

  GENERATE(false, true) ? stores.take_back() : stores.note_exported();
  loop.run_until([&] { return store.is_idle(); });
  limit::LocalStore().read(reading, loop.now());
  CHECK(reading.standing.used == 50);
}

}  // namespace penstock::handover
