// Who gets past `clients.unknown: reject`, and which requests are given `request_headers`.

#include <random>

#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

const std::string ann_only = R"(
clients: {key: 'header:K', unknown: reject, list: [{name: ann, keys: [k], plan: pro}]}
)";

Ask preflight_for(const std::string& target) {
  return {target,
          {"Origin: https://a.test", "Access-Control-Request-Method: POST", "X-Secret: forged"},
          "OPTIONS"};
}

}  // namespace

TEST_CASE("a stranger is rejected on every route, whatever its limits") {
  const std::string options =
      GENERATE("", "limit: 9/h", "limit: {rate: 9/h, per: ip}", "limit: {rate: 9/h, per: client}",
               "limit: {rate: 9/h, per: client, dry_run: true}",
               "limit: {rate: 9/h, per: client, missing: skip}",
               "limit: {rate: 9/h, per: client, when: {methods: POST}}",
               "limit: {rate: {pro: 9/h}, per: all}",
               "limit: {rate: 9/h, per: client}, exempt: [192.0.2.1]", "public: false");
  CAPTURE(options);
  Gateway gateway(ann_only + "routes: [{path: /, " + options + "}]");
  CHECK(gateway.statuses(1) == "401");
  CHECK(gateway.statuses(1, {"/", {"K: other"}}) == "401");
  CHECK(gateway.statuses(1, {"/", {"K: k", "K: other"}}) == "400");
  CHECK(gateway.statuses(1, {"/", {"K: k"}}) == "200");
}

TEST_CASE("a stranger is rejected before its body is read") {
  Gateway gateway(ann_only + "routes: [{path: /, limit: {rate: 9/h, per: 'body:email'}}]");
  CHECK(gateway.statuses(1, {.method = "POST", .body = std::string(2 << 20, ' ')}) == "401");
}

TEST_CASE("checking a key does not make a route read bodies for the plan") {
  Gateway gateway(R"(
clients: {key: 'header:K', plan_from: 'body:plan', unknown: reject, list: [{name: a, keys: k}]}
routes: [{path: /}])");
  const Ask upload{"/", {"K: k"}, "POST", "192.0.2.1", std::string(2 << 20, ' ')};
  CHECK(gateway.statuses(1, upload) == "200");
}

TEST_CASE("a public route counts strangers as anonymous") {
  Gateway gateway(ann_only + R"(
routes:
  - {path: /}
  - {path: /open, public: true, limit: {per: client, rate: {anonymous: 2/h, pro: 3/h}}})");
  CHECK(gateway.statuses(3, {"/open"}) == "200 200 429");
  CHECK(gateway.statuses(4, {"/open", {"K: k"}}) == "200 200 200 429");
}

TEST_CASE("no spelling of a path leads a stranger from a public route to another") {
  Gateway gateway(ann_only + R"(
routes:
  - {path: /open, public: true}
  - {path: /open/admin}
  - {path: '/open/{id}/edit'}
  - {path: /cut/open, public: true, strip_prefix: /cut}
  - {path: /bare, public: true, strip_prefix: true}
  - {path: /api}
  - {path: /api/spec.json, public: true}
  - {path: '/api/{id}'})");
  for (const char* const target :
       {"/open/../api", "/open/..%2Fapi", "/open/..;/api", "/open/..\\api", "/open/..%2Funlisted",
        "/open/admin;x", "/open/admin.json", "/open/admin%2Fx", "/open/admin#x",
        "/open/a%5Cb/..%2F..%2Fapi", "/open/a%2Fb/..\\..\\api", "/open/a%5Cb/..\\..\\api",
        "//open/api", "/open/a%5Cb%2Fedit", "/cut/open/..%2F..%2Fcut/open/x", "/bare//x/api"}) {
    CAPTURE(target);
    CHECK(gateway.statuses(1, {target}) == "401");
    CHECK(gateway.statuses(1, {target, {"K: k"}}) == "200");
  }
  for (const char* const target :
       {"/open/a%2Fb", "/open/a.json", "/open/a;x", "/open/a..b", "/open//a", "/api/spec.json"}) {
    CAPTURE(target);
    CHECK(gateway.statuses(1, {target}) == "200");
  }
}

TEST_CASE("a preflight gets no request_headers but Host where a key is needed") {
  Gateway gateway(ann_only + R"(
x-headers: &headers {X-Secret: s, Host: inner.test}
routes:
  - {path: /, request_headers: *headers}
  - {path: /open, public: true, request_headers: *headers}
  - {path: /office, public: true, request_headers: *headers, limit: 0/s, exempt: 10.0.0.0/8}
  - path: /paid
    public: true
    request_headers: *headers
    limit: {per: client, rate: {anonymous: 0/h, pro: 9/h}}
  - path: /keyed
    public: true
    request_headers: *headers
    limit: {rate: 9/h, per: 'header:T', missing: reject})");
  for (const char* const target : {"/", "/keyed", "/office", "/paid", "/open/..%2Fx"}) {
    CAPTURE(target);
    const auto call = gateway.call(preflight_for(target));
    CHECK(call->is_forwarded());
    CHECK(call->upstream_header("X-Secret").empty());
    CHECK(call->upstream_header("Host") == "inner.test");
  }
  CHECK(gateway.call(preflight_for("/open"))->upstream_header("X-Secret") == "s");
  CHECK(gateway.call({"/", {"K: k"}, "OPTIONS"})->upstream_header("X-Secret") == "s");
  CHECK(gateway.statuses(1, {"/", {"Origin: https://a.test"}, "OPTIONS"}) == "401");
}

TEST_CASE("TRACE, whose reply would show them, gets no request_headers") {
  Gateway gateway("routes: [{path: /, request_headers: {X-Secret: s}}]");
  CHECK(gateway.call({.method = "TRACE"})->upstream_header("X-Secret").empty());
  CHECK(gateway.call()->upstream_header("X-Secret") == "s");
}

TEST_CASE("a key in the path is read as it is spelled, whatever other readings the path has") {
  Gateway gateway(R"(
log: {access: stdout}
clients: {key: 'path:token', list: [{name: ann, keys: [a/b/c]}, {name: bob, keys: [b]}]}
routes: [{path: '/{token}/hook', limit: 100000/h}])");
  const auto client_of = [&](const std::string& target) {
    const identity::Client* const client = gateway.call({target})->context.match.caller.client;
    return client == nullptr ? "" : client->name;
  };
  CHECK(client_of("/a%2Fb%2Fc/hook") == "ann");
  CHECK(client_of("/b;x/hook").empty());

  constexpr std::array pieces{"/", "%2F", "%5C",   "\\", "..%2F", "..;",
                              ";", "#",   ".json", "b",  "hook"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string target = "/b/hook/";
    for (std::size_t left = random() % 40; left > 0; --left)
      target += pieces[random() % pieces.size()];
    CAPTURE(target);
    REQUIRE(client_of(target) == "bob");
  }
}

TEST_CASE("a client keeps its name in a reading of the path that loses its key") {
  Gateway gateway(R"(
clients: {key: 'path:token', unknown: reject, list: [{name: ann, keys: [k]}]}
routes:
  - {path: '/{token}'}
  - {path: /export, limit: {rate: 1/h, per: client}})");
  CHECK(gateway.statuses(2, {"/k/..%2Fexport"}) == "200 429");
}

TEST_CASE("one odd separator does not hide what another does from the limits") {
  Gateway gateway("routes: [{path: /}, {path: /login, limit: 0/s}]");
  for (const char* const target : {"/a%5Cb/..%2Flogin", "/a%2Fb/..\\login", "/a\\b/..%5clogin"}) {
    CAPTURE(target);
    CHECK(gateway.statuses(1, {target}) == "429");
  }
  CHECK(gateway.statuses(1, {"/a%2Fb%5Cc\\d;e.json"}) == "200");
  CHECK(gateway.statuses(1, {"/a%2Fb%5Cc\\d;e#f.json"}) == "400");
}

TEST_CASE("a route can be open to exempt addresses and known clients alone") {
  Gateway gateway(ann_only + R"(
routes:
  - {path: /, public: true, exempt: 10.0.0.0/8, limit: {rate: 9/h, per: client, missing: reject}})");
  CHECK(gateway.statuses(1, {.from = "10.0.0.1"}) == "200");
  CHECK(gateway.statuses(1, {"/", {"K: k"}}) == "200");
  CHECK(gateway.statuses(1) == "401");
}

TEST_CASE("preflights that skip the key check meet the built-in limit") {
  Gateway gateway(ann_only + "routes: [{path: /}]");
  CHECK(gateway.admitted(6001, preflight_for("/")) == 6000);
}

TEST_CASE("a listed address or claim is no key for whoever says it") {
  Gateway gateway(R"(
jwt: [{issuer: us, secret: a secret of at least thirty-two bytes}]
clients:
  key: ['header:K', ip, 'jwt:sub']
  unknown: reject
  list: [{name: ann, keys: [k, 10.0.0.1, 'us#1', 'jwt:us#2']}]
routes: [{path: /}])");
  CHECK(gateway.statuses(1, {"/", {"K: k"}}) == "200");
  CHECK(gateway.statuses(1, {.from = "10.0.0.1"}) == "200");
  for (const std::string said : {"10.0.0.1", "us#1", "us#2", "jwt:us#2"}) {
    CAPTURE(said);
    CHECK(gateway.statuses(1, {"/", {"K: " + said}}) == "401");
  }
}

}  // namespace penstock::testing
