// Who is counted.
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

using namespace std::chrono_literals;

bool share_a_counter(const std::string& per, const Ask& first, Ask second) {
  Gateway gateway("routes: [{path: '/{id}', limit: {rate: 1/h, missing: reject, per: " + per +
                  "}}]");
  REQUIRE(gateway.statuses(1, first) == "200");
  const unsigned status = gateway.call(std::move(second))->status();
  REQUIRE((status == 200 || status == 429));
  return status == 429;
}

Ask posting(const std::string& type, const std::string& body) {
  return {.target = "/a", .headers = {"Content-Type: " + type}, .method = "POST", .body = body};
}

constexpr const char* plans = R"(
usage_path: /usage
clients:
  key: [header:X-API-Key, header:Authorization]
  list:
    - {name: acme, plan: Pro, keys: [a1, a2], reset_day: 15, timezone: Europe/Berlin}
    - {name: bob, plan: free, keys: [b1]}
    - {name: carol, plan: free, keys: [c1], rates: {monthly: 5/month}}
    - name: hashed
      plan: free
      keys: sha256:BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD
    - {name: vip, plan: endless, keys: [v1]}
limits:
  monthly: {per: client, rate: {anonymous: 1/month, free: 2/month, pro: 4/month, endless: unlimited}}
always: monthly
routes:
  - path: /
  - {path: /export, limit: {use: monthly, cost: 2}}
  - {path: /health, except: monthly}
  - {path: /inside, exempt: [bob, 10.0.0.0/8]}
)";

Ask with_key(const std::string& key, const std::string& target = "/") {
  return {target, {"X-API-Key: " + key}};
}

}  // namespace

TEST_CASE("a key is the same however it is spelled") {
  CHECK(share_a_counter("'header:X-Key'", {"/a", {"X-Key: k"}}, {"/b", {"x_key: bearer  k"}}));
  CHECK_FALSE(share_a_counter("'header:X-Key'", {"/a", {"X-Key: k"}}, {"/a", {"X-Key: K"}}));
  CHECK(share_a_counter("'query:key'", {"/a?key=a+b"}, {"/a?x&%6Bey=a%20b&key=a+b"}));
  CHECK_FALSE(share_a_counter("'query:key'", {"/a?key=a"}, {"/a?monkey=a&key=b"}));
  CHECK(share_a_counter("'cookie:sid'", {"/a", {"Cookie: sid=ab"}},
                        {"/a", {"Cookie: x=1", R"(Cookie: y=2;sid="%61b")"}}));
  CHECK(share_a_counter("'path:id'", {"/ab/x"}, {"//%41B"}));
  CHECK(share_a_counter("'path:id'", {"/ab"}, {"/ab.json"}));
  CHECK_FALSE(share_a_counter("'path:id'", {"/ab"}, {"/ac"}));
  CHECK_FALSE(share_a_counter("['query:a', 'query:b']", {"/a?a=xy&b=z"}, {"/a?a=x&b=yz"}));
}

TEST_CASE("addresses are counted by their network") {
  const auto share = [](const char* per, const char* first, const char* second) {
    return share_a_counter(per, {.target = "/a", .from = first}, {.target = "/a", .from = second});
  };
  CHECK(share("ip", "192.0.2.1", "::ffff:192.0.2.1"));
  CHECK_FALSE(share("ip", "192.0.2.1", "192.0.2.2"));
  CHECK(share("ip", "2001:db8::1", "2001:db8::ffff:2"));
  CHECK_FALSE(share("ip", "2001:db8::1", "2001:db8:0:1::1"));
  CHECK(share("ip/24/56", "192.0.2.1", "192.0.2.200"));
  CHECK(share("ip/24/56", "2001:db8::1", "2001:db8:0:ff::1"));
}

TEST_CASE("a key in a body is found in JSON and in forms") {
  const Ask plain = posting("application/json", R"({"user":{"email":"ann@x.test"}})");
  for (const Ask& respelled : {
           posting("application/json", R"({"email":"no","User":{"EMAIL":" \u0041nn@X.test\n"}})"),
           posting("text/plain",
                   "\xEF\xBB\xBF"
                   R"( {"user":{"email":["ann@x.test"]}})"),
           posting("application/x-www-form-urlencoded", "a=1&user%5Bemail%5D=+ANN%40x.test"),
           posting("multipart/form-data; boundary=\"b\"",
                   "--b\r\nContent-Disposition: form-data; name=\"other\"\r\n\r\n1\r\n"
                   "--b\r\ncontent-disposition: form-data; name=\"user[email]\"\r\n\r\n"
                   "ann@x.test\r\n--b--\r\n"),
       }) {
    CAPTURE(respelled.body);
    CHECK(share_a_counter("'body:user.email'", plain, respelled));
  }
  CHECK_FALSE(share_a_counter("'body:user.email'", plain,
                              posting("application/json", R"({"user":{"email":"bo@x.test"}})")));
}

TEST_CASE("a body too large to search for its key is refused") {
  Gateway gateway(with_limit("{rate: 9/h, per: 'body:email'}"));
  CHECK(gateway.statuses(1, posting("application/json", std::string(1 << 20, '['))) == "200");
  CHECK(gateway.statuses(1, posting("application/json", std::string((1 << 20) + 1, ' '))) == "413");
}

TEST_CASE("a key given twice, differently, gets 400 and costs nothing") {
  Gateway gateway(with_limit("{rate: 1/h, per: ['header:K', 'query:k', 'cookie:k', 'body:k']}"));
  CHECK(gateway.statuses(1, {"/", {"K: a", "k: b"}}) == "400");
  CHECK(gateway.statuses(1, {"/", {"K:", "K: b"}}) == "400");
  CHECK(gateway.statuses(1, {"/?k=a&k=b"}) == "400");
  CHECK(gateway.statuses(1, {"/", {"Cookie: k=a; k=b"}}) == "400");
  CHECK(gateway.statuses(1, posting("application/json", R"({"k":"a","K":"b"})")) == "400");
  CHECK(gateway.statuses(1, posting("text/plain", R"({"k":"a","x":"&k=b&"})")) == "400");
  CHECK(gateway.statuses(2, {"/", {"K: a", "K: a"}}) == "200 429");
}

TEST_CASE("missing decides what becomes of a request without its key") {
  const auto admitted = [](const std::string& missing) {
    Gateway gateway(with_limit("{rate: 2/min, per: 'header:K', missing: " + missing + "}"));
    return gateway.admitted(3) + gateway.admitted(3, {.headers = {"K:"}, .from = "192.0.2.2"});
  };
  CHECK(admitted("reject") == 0);
  CHECK(admitted("ip") == 4);
  CHECK(admitted("shared") == 2);
  CHECK(admitted("skip") == 6);
}

TEST_CASE("a key that spells an address does not share that address's counter") {
  Gateway gateway(with_limit("{rate: 1/min, per: 'header:K'}"));
  const auto keyed = gateway.call({"/", {"K: 192.0.2.1"}});
  const auto unkeyed = gateway.call();
  CHECK(unkeyed->status() == 200);
  const auto label = [](const Call& call) {
    return call.context.match.limits[0].label.text(call.context.match.checks[0].key);
  };
  CHECK(label(*unkeyed) == "192.0.2.1");
  CHECK(label(*keyed).starts_with("key-"));
}

TEST_CASE("a limit applies only when all of its condition matches") {
  Gateway gateway(with_limit(
      "{rate: 0/s, when: {methods: [GET], header: {User-Agent: '*bot*'}, query: {full: 't*'}}}"));
  CHECK(gateway.statuses(1, {"/?full=%74rue", {"user-agent: a BoT/1"}, "HEAD"}) == "429");
  CHECK(gateway.statuses(1, {"/?full=no&full=true", {"User-Agent: x", "User-Agent: bot"}}) ==
        "429");
  CHECK(gateway.statuses(1, {"/?full=true", {"User-Agent: bot"}, "POST"}) == "200");
  CHECK(gateway.statuses(1, {"/?full=true", {"User-Agent: curl"}}) == "200");
  CHECK(gateway.statuses(1, {"/", {"User-Agent: bot"}}) == "200");
}

TEST_CASE("only trusted proxies are believed about the caller's address") {
  const auto caller = [](const std::string& header, std::vector<std::string> values,
                         const char* peer = "10.0.0.1") {
    Gateway gateway("trusted_proxies: [10.0.0.0/8]\nclient_ip_header: " + header + "\n" +
                    with_limit("{rate: 1/s, per: ip/32/128}"));
    for (std::string& value : values) value.insert(0, header + ": ");
    const auto call = gateway.call({.headers = values, .from = peer});
    return call->context.match.limits[0].label.text(call->context.match.checks[0].key);
  };
  const std::string usual = "X-Forwarded-For";
  CHECK(caller(usual, {"192.0.2.9"}, "198.51.100.1") == "198.51.100.1");
  CHECK(caller(usual, {}) == "10.0.0.1");
  CHECK(caller(usual, {"203.0.113.6, 192.0.2.9,10.0.0.2"}) == "192.0.2.9");
  CHECK(caller(usual, {"203.0.113.6", "192.0.2.9:4711", "10.0.0.2, "}) == "192.0.2.9");
  CHECK(caller(usual, {"[2001:db8::1]:443"}) == "2001:db8::1");
  CHECK(caller(usual, {"2001:db8::1"}) == "2001:db8::1");
  CHECK(caller(usual, {"10.0.0.3, 10.0.0.2"}) == "10.0.0.3");
  CHECK(caller(usual, {"192.0.2.9, unknown, 10.0.0.2"}) == "10.0.0.2");
  CHECK(caller("CF-Connecting-IP", {"192.0.2.9"}) == "192.0.2.9");
  CHECK(caller("CloudFront-Viewer-Address", {"2001:db8::1:443"}) == "2001:db8::1");
  CHECK(caller("Forwarded",
               {R"(for=203.0.113.6, proto=https;For="[2001:db8::1]:80", for=10.0.0.2)"}) ==
        "2001:db8::1");
}

TEST_CASE("clients get their plan's rate, or their own, over all their keys") {
  Gateway gateway(plans);
  CHECK(gateway.admitted(3, with_key("a1")) + gateway.admitted(3, with_key("a2")) == 4);
  CHECK(gateway.admitted(9, {"/", {"X-API-Key: stale", "Authorization: Bearer b1"}}) == 2);
  CHECK(gateway.admitted(9, with_key("c1")) == 5);
  CHECK(gateway.admitted(9, with_key("abc")) == 2);
  CHECK(gateway.admitted(9, with_key("v1")) == 9);
  CHECK(gateway.call(with_key("v1"))->reply.head.fields.empty());
}

TEST_CASE("invented keys gain nothing") {
  Gateway gateway(plans);
  CHECK(gateway.statuses(1, with_key("x1")) == "200");
  CHECK(gateway.statuses(1, with_key("x2")) == "429");
  CHECK(gateway.statuses(1, with_key("bob")) == "429");
  CHECK(gateway.statuses(
            1, with_key("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")) ==
        "429");
}

TEST_CASE("a route may change what always asks") {
  Gateway gateway(plans);
  CHECK(gateway.admitted(9, with_key("a1", "/export")) == 2);
  CHECK(gateway.admitted(9, with_key("a1", "/health")) == 9);
  CHECK(gateway.admitted(9, with_key("b1", "/inside")) == 9);
  CHECK(gateway.admitted(9, {.target = "/inside", .from = "10.1.2.3"}) == 9);
  CHECK(gateway.admitted(9, with_key("c1", "/inside")) == 5);
}

TEST_CASE("a change of plan keeps what was used") {
  Gateway gateway(plans);
  REQUIRE(gateway.admitted(3, with_key("v1")) == 3);
  std::string changed = plans;
  gateway.reload(changed.replace(changed.find("plan: endless"), 13, "plan: pro"));
  CHECK(gateway.admitted(9, with_key("v1")) == 1);
}

TEST_CASE("callers read their usage for free, by their own calendar") {
  Gateway gateway(plans);
  gateway.now.wall = utc("2027-01-14 22:00:00");
  gateway.call(with_key("a1"));
  for (int round = 0; round < 10; ++round) {
    REQUIRE(gateway.call(with_key("a2", "/usage"))->body() ==
            R"({"client":"acme","plan":"pro","limits":[)"
            R"({"name":"monthly","limit":4,"used":1,"remaining":3,"reset":3600}]})"
            "\n");
  }
  gateway.pass(1h);
  CHECK(gateway.admitted(9, with_key("a1")) == 4);
}

TEST_CASE("unknown keys can be rejected, and then meet the built-in limit") {
  Gateway gateway(R"(
usage_path: /usage
clients: {key: 'query:key', unknown: reject, list: [{name: a, keys: [k]}]}
routes: [{path: /}, {path: /api, limit: {rate: 5/s, per: client}}])");
  CHECK(gateway.statuses(1, {"/?key=x"}) == "401");
  CHECK(gateway.statuses(1, {"/usage?key=x"}) == "401");
  CHECK(gateway.call({"/api?key=x"})->header("WWW-Authenticate") == "Bearer");
  gateway.admitted(5996, {"/api"});
  CHECK(gateway.statuses(2, {"/api"}) == "401 429");
  CHECK(gateway.statuses(1, {"/api?key=k"}) == "200");
}

}  // namespace penstock::testing
