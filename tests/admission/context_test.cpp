// What a request's context owns, and how clients and limits refer to each other.

#include <random>

#include "admission/policy_subset.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::admission {
namespace {

using testing::Gateway;

constexpr const char* with_clients = R"(
log: {access: stdout}
clients: {key: 'header:K', list: [{name: ann, keys: [a]}, {name: bob, keys: [b]}]}
limits:
  monthly: {rate: 2/month, per: client}
  posts: {rate: 9/h, when: {methods: POST}}
  teams: {rate: 9/h, per: 'header:Team', missing: skip}
routes:
  - {path: /, limits: [monthly, posts, teams], exempt: [bob]})";

std::string skipped_by(const testing::Call& call) {
  std::string text;
  for (const auto& [limit, reason] : call.context.match.skipped) {
    text += limit->name + ":" + std::to_string(std::to_underlying(reason)) + " ";
  }
  return text;
}

}  // namespace

TEST_CASE("a request keeps its own caller while others are decided") {
  Gateway gateway(with_clients);
  const std::array<std::string, 3> names{"ann", "bob", ""};
  std::mt19937 random(7);
  std::vector<std::pair<std::unique_ptr<testing::Call>, std::size_t>> calls;
  for (int count = 0; count < 200; ++count) {
    const std::size_t who = random() % names.size();
    const std::string from = "192.0.2." + std::to_string(who);
    calls.emplace_back(gateway.start({"/", {"K: " + names[who].substr(0, 1)}, "GET", from}), who);
  }
  for (const auto& [call, who] : calls) {
    const Identity& caller = call->context.match.caller;
    REQUIRE((caller.client != nullptr ? caller.client->name : "") == names[who]);
    REQUIRE(caller.address.to_string() == "192.0.2." + std::to_string(who));
  }
}

TEST_CASE("the core says why it skips a limit") {
  Gateway gateway(with_clients);
  CHECK(skipped_by(*gateway.call({"/", {"K: a"}})) == "posts:2 teams:3 ");
  CHECK(skipped_by(*gateway.call({"/", {"K: b"}})) == "monthly:1 posts:1 teams:1 ");
  CHECK(skipped_by(*gateway.call({"/", {"K: a", "Team: t"}, "POST"})).empty());
}

TEST_CASE("a client that is added later gets its own rate and month, with no change to any limit") {
  Gateway gateway(with_clients);
  identity::IdentitySettings& settings = gateway.policy->identity;
  identity::Client& client = *settings.clients.add("cy");
  client.billing = {limit::find_time_zone("Asia/Tokyo"), 5};
  settings.clients.add_key(client, settings.client_keys[0], "c");
  settings.clients.add_rate(client, {"monthly", {3, 3}});

  CHECK(gateway.admitted(9, {"/", {"K: c"}}) == 3);
  CHECK(gateway.admitted(9, {"/", {"K: a"}}) == 2);
  // Midnight in Tokyo is three hours away.
  CHECK(gateway.call({"/", {"K: c"}})->header("Retry-After") == "10800");
}

TEST_CASE("a request outlives the policy and the list that its client was on") {
  Gateway gateway(with_clients);
  Limiter limiter;
  RequestContext context;
  context.wants_client = true;
  http::RequestHead head;
  head.method = "GET";
  head.target = "/";
  head.fields.add("K", "a");
  const http::Peer peer;
  limiter.on_request_head(context, *gateway.policy, head, peer, 1, gateway.now);

  PolicySubset subset(*gateway.policy);
  REQUIRE(subset.adopt(context));
  gateway.reload("routes: [{path: /}]");
  CHECK(context.match.caller.client->use_count() == 1);
  CHECK(context.match.limits.at(0).label.text({}) == "ann");

  http::ResponseHead response;
  response.status = 200;
  Limiter::on_response_head(context, response, gateway.now);
  CHECK(response.fields.find("X-RateLimit-Remaining") == "1");
  limiter.on_finish(context, true, gateway.now);
}

}  // namespace penstock::admission
