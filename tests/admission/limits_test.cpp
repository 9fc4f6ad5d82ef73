// What limits admit, and what they tell the client.
#include <random>

#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {

using namespace std::chrono_literals;

TEST_CASE("a 429 says what was hit and when to come back") {
  Gateway gateway("routes: [{path: /api, limit: 100/min}]");
  gateway.pass(23s + 100ms);
  const auto first = gateway.call({"/api"});
  CHECK(first->header("RateLimit") == R"("/api";r=99;t=37)");
  CHECK(first->header("Retry-After").empty());
  REQUIRE(gateway.admitted(99, {"/api"}) == 99);

  const auto refused = gateway.call({"/api"});
  CHECK(refused->status() == 429);
  CHECK(refused->header("Retry-After") == "37");
  CHECK(refused->header("RateLimit-Policy") == R"("/api";q=100;w=60)");
  CHECK(refused->header("RateLimit") == R"("/api";r=0;t=37)");
  CHECK(refused->header("X-RateLimit-Limit") == "100");
  CHECK(refused->header("X-RateLimit-Remaining") == "0");
  CHECK(refused->header("X-RateLimit-Reset") == "1799064060");
  CHECK(refused->header("Content-Type") == "application/problem+json");
  CHECK(refused->body() ==
        R"({"type":"https://iana.org/assignments/http-problem-types#quota-exceeded",)"
        R"("title":"Too Many Requests","status":429,"violated-policies":["/api"],"retry_after":37})"
        "\n");
}

TEST_CASE("Retry-After is always enough and never a second too long") {
  const std::string algorithm = GENERATE("align: clock", "align: first-request",
                                         "algorithm: sliding-window", "algorithm: token-bucket");
  Gateway gateway(
      with_limit("[{rate: 3/7s, " + algorithm + "}, {rate: 20/min, cost: 2, " + algorithm + "}]"));
  std::mt19937 random(3);
  for (int round = 0; round < 100; ++round) {
    gateway.pass(random() % 3000 * 1ms);
    auto call = gateway.call();
    while (call->status() == 200) call = gateway.call();
    gateway.pass((std::stoi(call->header("Retry-After")) - 1) * 1s);
    REQUIRE(gateway.statuses(1) == "429");
    gateway.pass(1s);
    REQUIRE(gateway.statuses(1) == "200");
  }
}

TEST_CASE("a window starts on the clock or with the first request") {
  Gateway clock(with_limit("2/min"));
  Gateway first(with_limit("{rate: 2/min, align: first-request}"));
  for (Gateway* gateway : {&clock, &first}) {
    gateway->pass(50s);
    CHECK(gateway->statuses(3) == "200 200 429");
    gateway->pass(10s);
  }
  CHECK(clock.statuses(1) == "200");
  CHECK(first.call()->header("Retry-After") == "50");
}

TEST_CASE("around a window's edge, only the fixed window admits twice its rate") {
  const auto admitted = [](const std::string& algorithm) {
    Gateway gateway(with_limit("{rate: 100/s, algorithm: " + algorithm + "}"));
    gateway.pass(900ms);
    int count = 0;
    for (int request = 0; request < 200; ++request, gateway.pass(1ms)) count += gateway.admitted(1);
    return count;
  };
  CHECK(admitted("fixed-window") == 200);
  CHECK(admitted("sliding-window") == 100);
  CHECK(admitted("token-bucket") == 119);
}

TEST_CASE("a bucket's burst is its size") {
  Gateway gateway(with_limit("{rate: 1/s, algorithm: token-bucket, burst: 4}"));
  CHECK(gateway.admitted(9) == 4);
  gateway.pass(2500ms);
  CHECK(gateway.admitted(9) == 2);
}

TEST_CASE("several limits are charged together or not at all, and the wait is the longest") {
  Gateway gateway(with_limit("[5/min, 10/day]"));
  REQUIRE(gateway.admitted(5) == 5);
  const auto first = gateway.call();
  CHECK(first->header("Retry-After") == "60");
  CHECK(first->header("RateLimit") == R"("/:all:min";r=0;t=60, "/:all:day";r=5)");
  CHECK(first->body().contains(R"(["/:all:min"])"));

  gateway.pass(1min);
  REQUIRE(gateway.admitted(5) == 5);
  const auto second = gateway.call();
  CHECK(second->header("Retry-After") == "43140");
  CHECK(second->header("X-RateLimit-Limit") == "10");
  CHECK(second->body().contains(R"(["/:all:min", "/:all:day"])"));
}

TEST_CASE("a request that can never fit is given no time to retry") {
  Gateway gateway(with_limit(GENERATE("0/s", "{rate: 5/s, cost: 6}", "{concurrency: 0}",
                                      "{rate: 0/s, algorithm: token-bucket, burst: 5}")));
  const auto call = gateway.call();
  CHECK(call->status() == 429);
  CHECK(call->header("Retry-After").empty());
  CHECK_FALSE(call->body().contains("retry_after"));
}

TEST_CASE("routes share a counter only through a named limit") {
  Gateway gateway(R"(
limits: {both: 3/min, each: {rate: 3/min, per: route}}
routes: [{path: /a, limit: 3/min}, {path: /b, limit: 3/min}, {path: /c, limit: both},
         {path: /d, limit: both}, {path: /e, limit: each}, {path: /f, limit: each}])");
  CHECK(gateway.admitted(4, {"/a"}) + gateway.admitted(4, {"/b"}) == 6);
  CHECK(gateway.admitted(4, {"/c"}) + gateway.admitted(4, {"/d"}) == 3);
  CHECK(gateway.admitted(4, {"/e"}) + gateway.admitted(4, {"/f"}) == 6);
}

TEST_CASE("counters outlive the config") {
  Gateway gateway(with_limit("5/h"));
  REQUIRE(gateway.admitted(3) == 3);
  gateway.reload("routes: [{path: /new, limit: 5/h}, {path: /, limits: [100/s, 6/60min]}]");
  CHECK(gateway.admitted(2) == 2);
  gateway.reload("routes: [{path: /other}]");
  gateway.reload(with_limit("7/h"));
  CHECK(gateway.admitted(9) == 2);
  gateway.reload(with_limit("7/2h"));
  CHECK(gateway.admitted(9) == 7);
}

TEST_CASE("a route keeps its counters when it gains a sibling or is respelled") {
  const std::string per = GENERATE("all", "route");
  const std::string limit = "limit: {rate: 3/day, per: " + per + "}";
  const Ask post{.target = "/api", .method = "POST"};
  Gateway gateway("routes: [{path: /api, methods: [POST], " + limit + "}]");
  REQUIRE(gateway.admitted(2, post) == 2);
  gateway.reload("routes: [{path: /api, " + limit + "}, {path: /API/, methods: post, " + limit +
                 "}]");
  CHECK(gateway.admitted(9, post) == 1);
  CHECK(gateway.admitted(9, {"/api"}) == 3);
}

TEST_CASE("a dry run beside a limit changes neither its name nor its count") {
  Gateway gateway(with_limit("10/min"));
  REQUIRE(gateway.admitted(4) == 4);
  gateway.reload("routes: [{path: /, limits: [{rate: 3/min, dry_run: true}, 10/min]}]");
  CHECK(gateway.call()->header("RateLimit") == R"("/";r=5;t=60)");
  CHECK(gateway.policy->limits.front().name == "/:dry-run");
}

TEST_CASE("a month is a calendar month") {
  Gateway gateway(with_limit("2/month"));
  gateway.now.wall = utc("2027-01-31 23:59:58");
  REQUIRE(gateway.admitted(2) == 2);
  CHECK(gateway.call()->header("Retry-After") == "2");
  gateway.pass(2s);
  const auto call = gateway.call();
  CHECK(call->header("RateLimit") == R"("/";r=1;t=2419200)");
  CHECK(call->header("RateLimit-Policy") == R"("/";q=2;w=2419200)");
}

TEST_CASE("calendar windows end at the zone's midnight") {
  const auto end = [](const std::string& limit, const char* time) {
    Gateway gateway(with_limit(limit));
    gateway.now.wall = utc(time);
    return WallTime(std::stoll(gateway.call()->header("X-RateLimit-Reset")) * 1s);
  };
  const std::string shanghai = "{rate: 1/day, timezone: Asia/Shanghai}";
  CHECK(end(shanghai, "2027-01-01 15:59:59") == utc("2027-01-01 16:00:00"));
  CHECK(end(shanghai, "2027-01-01 16:00:00") == utc("2027-01-02 16:00:00"));
  const std::string new_york = "{rate: 1/day, timezone: America/New_York}";
  CHECK(end(new_york, "2027-03-14 05:00:00") == utc("2027-03-14 05:00:00") + 23h);
  CHECK(end(new_york, "2027-11-07 04:00:00") == utc("2027-11-07 04:00:00") + 25h);
  // São Paulo skipped midnight on this day, and St John's went back across it.
  CHECK(end("{rate: 1/day, timezone: America/Sao_Paulo}", "2018-11-03 12:00:00") ==
        utc("2018-11-04 03:00:00"));
  CHECK(end("{rate: 1/day, timezone: America/St_Johns}", "2010-11-07 03:00:00") ==
        utc("2010-11-08 03:30:00"));
  CHECK(end("1/week", "2027-01-03 23:59:59") == utc("2027-01-04 00:00:00"));
  CHECK(end("1/week", "2027-01-04 00:00:00") == utc("2027-01-11 00:00:00"));
  const std::string last_day = "{rate: 1/month, reset_day: 31}";
  CHECK(end(last_day, "2027-01-31 00:00:00") == utc("2027-02-28 00:00:00"));
  CHECK(end(last_day, "2027-02-28 00:00:00") == utc("2027-03-31 00:00:00"));
  CHECK(end(last_day, "2028-02-28 12:00:00") == utc("2028-02-29 00:00:00"));
}

TEST_CASE("a leap of the clock and its correction lock nobody out beyond the present window") {
  Gateway gateway(with_limit("1/month"));
  gateway.now.wall = utc("2027-02-02 00:00:00");
  REQUIRE(gateway.statuses(1) == "200");
  gateway.now.wall = utc("2027-01-31 23:00:00");
  CHECK(gateway.call()->header("Retry-After") == "3600");
  gateway.pass(1h);
  CHECK(gateway.statuses(1) == "200");
}

TEST_CASE("a dry run is counted, and invisible") {
  Gateway gateway(with_limit(
      "[10/min, {name: trial, rate: 3/min, dry_run: true, per: 'header:K', missing: reject}]"));
  CHECK(gateway.call({"/", {"K: a"}})->header("RateLimit") == R"("/";r=9;t=60)");
  CHECK(gateway.admitted(7, {"/", {"K: a"}}) == 7);
  CHECK(gateway.statuses(1) == "200");
  CHECK(gateway.statuses(2, {"/", {"K: a", "K: b"}}) == "200 429");
  CHECK(gateway.policy->limits[1].counters->events().total(limit::Event::would_refuse) == 6);
}

TEST_CASE("the client sees one set of X-RateLimit fields, the tighter") {
  Gateway gateway(with_limit("10/min"));
  const auto with_upstream = [&](const std::string& remaining) {
    auto call = gateway.start();
    call->respond(200, {"X-RateLimit-Limit: 60", "x-ratelimit-remaining: " + remaining,
                        R"(RateLimit: "origin";r=1)"});
    return call;
  };
  const auto looser = with_upstream("50");
  CHECK(looser->header("X-RateLimit-Limit") == "10");
  CHECK(looser->header("X-RateLimit-Remaining") == "9");
  CHECK(looser->header("RateLimit") == R"("origin";r=1 | "/";r=9;t=60)");
  const auto tighter = with_upstream("2");
  CHECK(tighter->header("X-RateLimit-Limit") == "60");
  CHECK(tighter->header("X-RateLimit-Reset").empty());
}

TEST_CASE("a slow response tells the time that is left when it is sent") {
  Gateway gateway(with_limit("10/min"));
  const auto call = gateway.start();
  gateway.pass(45s);
  call->respond(200);
  CHECK(call->header("RateLimit") == R"("/";r=9;t=15)");
}

TEST_CASE("limit_headers chooses the fields, and a name stays text in them") {
  const std::string routes = with_limit(R"({rate: 1/500ms, name: 'é "x" \'})");
  Gateway gateway("limit_headers: ietf\n" + routes);
  const auto call = gateway.call();
  CHECK(call->header("RateLimit-Policy") == R"("%C3%A9 \"x\" \\";q=1)");
  CHECK(call->header("X-RateLimit-Limit").empty());
  CHECK(Gateway("limit_headers: none\n" + routes).call()->reply.head.fields.empty());
}

TEST_CASE("a refusal can be reworded, for all routes or for one") {
  Gateway gateway(R"(
refusal: {status: 503, body: '{"busy":true}'}
routes: [{path: /a, limit: 0/s}, {path: /b, limit: 0/s, refusal: {body: Later}}])");
  const auto json = gateway.call({"/a"});
  CHECK(json->status() == 503);
  CHECK(json->header("Content-Type") == "application/json");
  const auto text = gateway.call({"/b"});
  CHECK(text->status() == 503);
  CHECK(text->body() == "Later");
}

TEST_CASE("preflights are free, and a page can read the 429") {
  Gateway gateway(R"(
refusal: {cors_origins: [https://app.example.com/]}
routes: [{path: /, methods: PUT, limit: 1/min}])");
  const Ask preflight{
      "/", {"Origin: https://a.test", "Access-Control-Request-Method: PUT"}, "OPTIONS"};
  CHECK(gateway.statuses(3, preflight) == "200 200 200");
  CHECK(gateway.call(preflight)->header("RateLimit").empty());
  CHECK(gateway.statuses(1, {.method = "PUT"}) == "200");

  const auto foreign = gateway.call({"/", {"Origin: https://a.test"}, "PUT"});
  CHECK(foreign->header("Access-Control-Allow-Origin") == "*");
  CHECK(foreign->header("Access-Control-Allow-Credentials").empty());
  CHECK(foreign->header("Access-Control-Expose-Headers").starts_with("Retry-After"));
  const auto listed = gateway.call({"/", {"Origin: https://app.example.com"}, "PUT"});
  CHECK(listed->header("Access-Control-Allow-Origin") == "https://app.example.com");
  CHECK(listed->header("Access-Control-Allow-Credentials") == "true");

  CHECK(gateway.admitted(6000, preflight) == 5996);
}

}  // namespace penstock::testing
