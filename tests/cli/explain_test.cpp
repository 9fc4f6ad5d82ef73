#include "cli/commands.hpp"
#include "config/load.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

std::string explained(const std::string& example, const cli::SampleRequest& sample) {
  return cli::explain(config::load(PENSTOCK_SOURCE_DIR "/config/" + example), sample);
}

bool has(const std::string& text, const char* part) {
  UNSCOPED_INFO(text);
  return text.contains(part);
}

}  // namespace

TEST_CASE("explain names the route, client, plan and limits") {
  const std::string text = explained("public-api.yaml", {.url = "https://a.test/v1/x/../export",
                                                         .headers = {"X-API-Key: carol-key"}});
  CHECK(text.starts_with(
      "route     /v1/export\naddress   192.0.2.1\nclient    carol\nplan      free"));
  CHECK(has(text, "monthly: 50000 per month, for each client"));
  CHECK(has(text, "midnight on day 15 in Europe/Berlin"));
  CHECK(has(text, "a request costs 10"));
  CHECK(has(text, "as GET /v1/export,"));
}

TEST_CASE("explain says why a request is not counted, or not forwarded") {
  CHECK(has(explained("routes.yaml", {"/search"}), "192.0.2.1, since the key is missing"));
  CHECK(has(explained("routes.yaml", {"/search.json"}), "from the route /search"));
  CHECK(has(explained("llm-budget.yaml", {"/v1/chat/completions", "POST"}), "result    401"));
  CHECK(has(explained("llm-budget.yaml", {"/"}), "result    404"));
  CHECK(has(explained("login.yaml",
                      {"/login", "OPTIONS", {"Origin: x", "Access-Control-Request-Method: POST"}}),
            "skipped   guesses: a preflight is free"));
  CHECK_THROWS_AS(explained("routes.yaml", {.url = "/", .ip = "here"}), cli::UsageError);
}

TEST_CASE("explain takes a URL as it is typed") {
  const Gateway gateway("routes: [{host: a.test}, {path: /, name: other}]");
  const auto explain = [&](const char* url) {
    return cli::explain({gateway.policy, gateway.settings}, {url});
  };
  CHECK(has(explain("HTTP://A.Test:/{b}|c?d[]=\u00e9%#e"), "as GET /{b}|c?d[]=\u00e9%, while"));
  CHECK(has(explain("a.test:80?to=http://b/"), "route     a.test/"));
  CHECK(has(explain("//a.test/b"), "route     other"));
}

TEST_CASE("the demo's hints follow from the routes") {
  const Gateway gateway(R"(
routes:
  - {path: /huge, limit: 5000/h}
  - {path: "/it's/{id}", methods: POST, host: '*.a.test', limit: {rate: 2/h, per: 'header:K'}})");
  const std::string hints = cli::demo_hints(*gateway.policy, "http://h:1");
  CHECK(has(hints,
            R"(-X POST -H 'Host: demo.a.test' -H 'K: alice' 'http://h:1/it'\''s/id?n=[1-4]')"));
  CHECK_FALSE(has(hints, "huge?n="));
}

TEST_CASE("explain finds a client's key in the path, and says when headers are withheld") {
  const Gateway gateway(R"(
clients: {key: 'path:token', unknown: reject, list: [{name: ann, keys: [k]}]}
routes: [{path: '/{token}/hook', request_headers: {X-Secret: s}}])");
  const std::string call = cli::explain({gateway.policy, gateway.settings}, {"/k/hook"});
  CHECK(has(call, "client    ann"));
  CHECK(has(call, "as GET /k/hook, while"));
  const std::string preflight =
      cli::explain({gateway.policy, gateway.settings},
                   {"/x/hook", "OPTIONS", {"Origin: x", "Access-Control-Request-Method: POST"}});
  CHECK(has(preflight, "as OPTIONS /x/hook without request_headers, while"));
}

}  // namespace penstock::testing
