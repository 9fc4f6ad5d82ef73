// What a request is charged in the end.
#include <zlib.h>

#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

using namespace std::chrono_literals;

std::string budget(const std::string& from) {
  return with_limit("{rate: 1000/h, cost: {reserve: 400, from: " + from + "}}") +
         "usage_path: /usage\n";
}

long used(Gateway& gateway) {
  const std::string usage = gateway.call({"/usage"})->body();
  return std::stol(usage.substr(usage.find("\"used\":") + 7));
}

// The cost of a response, which must be the same however its body is cut into pieces.
long cost_of(const std::string& from, const std::string& type, const std::string& body,
             const std::string& coding = "identity") {
  std::optional<long> cost;
  for (const std::size_t piece : {std::size_t{1}, std::size_t{7}, body.size()}) {
    Gateway gateway(budget(from));
    const auto call = gateway.start();
    call->respond(200, {"Content-Type: " + type, "Content-Encoding: " + coding});
    for (std::size_t at = 0; at < body.size(); at += piece) call->send(body.substr(at, piece));
    call->end();
    CHECK(cost.value_or(used(gateway)) == used(gateway));
    cost = used(gateway);
  }
  return *cost;
}

std::string deflated(std::string text, int window_bits) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

}  // namespace

TEST_CASE("a cost is read from JSON") {
  const auto cost = [](const std::string& body) {
    return cost_of("'json:usage.total'", "application/json", body);
  };
  CHECK(
      cost(
          R"({"text":"\"usage\":{\"total\":9}","x":{"usage":{"total":8}},"usage":{"a":[{}],"total":123}})") ==
      123);
  CHECK(cost(R"({"usage":{"total":"17"}})") == 17);
  CHECK(cost(R"({"usage":{"total":1.2e1}})") == 12);
  CHECK(cost(R"({"usage":{"total":0.2}})") == 1);
  CHECK(cost(R"({"usage":{"total":0}})") == 0);
  CHECK(cost(R"({"usage":[{"total":5},{"total":6}]})") == 11);
  CHECK(cost(R"({"usage":{"total":5000}})") == 5000);
  CHECK(cost("{\"usage\":{\"total\":5}}\n{\"usage\":{\"total\":9}}\n{\"done\":true}\n") == 9);
  for (const char* useless : {R"({"usage":{"total":-5}})", R"({"usage":{"total":null}})",
                              R"({"usage":{"total":"nan"}})", R"({"total":5})", "<html>"}) {
    CHECK(cost(useless) == 400);
  }
}

TEST_CASE("what only a strict parser would stop at hides no cost") {
  const std::string deep = std::string(5000, '[') + R"({"usage":1})" + std::string(5000, ']');
  for (const std::string& odd :
       std::vector<std::string>{R"("\ud83d")", R"("\ude00\\")", "-Infinity", "NaN", "1e99999999999",
                                "\"a\nb\"", "/* \" **/ 1", deep}) {
    CAPTURE(odd.substr(0, 20));
    const std::string body = "\xEF\xBB\xBF{\"text\":" + odd + R"(,"usage":900})";
    CHECK(cost_of("'json:usage'", "application/json", body) == 900);
  }
}

TEST_CASE("compression makes no response cheaper") {
  const auto cost = [](const std::string& coding, const std::string& body,
                       const std::string& type = "application/json") {
    return cost_of("'json:usage'", type, body, coding);
  };
  const int gzip = MAX_WBITS + 16;
  const std::string body = R"({"text":")" + std::string(100'000, 'a') + R"(","usage":900})";
  CHECK(cost("GZIP", deflated(body, gzip)) == 900);
  CHECK(cost("deflate", deflated(body, MAX_WBITS)) == 900);
  CHECK(cost("deflate", deflated(body, -MAX_WBITS)) == 900);
  const std::string members = deflated("data: {\"usage\":", gzip) + deflated("900}\n\n", gzip);
  CHECK(cost("gzip", members, "text/event-stream") == 900);
  CHECK(cost("gzip", "\x1f damaged") == 400);
}

TEST_CASE("in an event stream, the last event that has each figure counts") {
  const std::string line_end = GENERATE("\n", "\r\n", "\r");
  std::string stream;
  for (const char* line :
       {": hello", "", "event: start", R"(data: {"message":{"usage":{"in":25,"out":1}}})", "",
        "data: not json", "", R"(data:{"usage":{"out":7}})", "", R"(data: {"usage":)",
        R"(data: {"out":40}})", "", R"(id: {"usage":{"out":999}})", R"(data: {"usage":null})", "",
        "data: [DONE]", ""}) {
    stream += line + line_end;
  }
  CHECK(cost_of("['json:message.usage.in', 'json:usage.out']", "text/event-stream; charset=utf-8",
                stream) == 65);
}

TEST_CASE("a cost in a header shows in the same response") {
  Gateway gateway(budget("'header:X-Cost'"));
  const auto call = gateway.start({"/", {"Accept-Encoding: gzip"}});
  CHECK(call->upstream_header("Accept-Encoding") == "gzip");
  call->respond(200, {"x-cost: 30"});
  CHECK(call->header("X-RateLimit-Remaining") == "970");
  CHECK_FALSE(call->context.settlement.awaits_cost());
}

TEST_CASE("reservations keep parallel streams within the budget") {
  Gateway gateway(budget("'json:usage'"));
  const auto first = gateway.start({"/", {"Accept-Encoding: gzip", "Range: bytes=0-9"}});
  const auto second = gateway.start();
  CHECK(first->upstream_header("Accept-Encoding") == "identity");
  CHECK(first->upstream_header("Range").empty());
  CHECK(gateway.statuses(3) == "429 429 429");
  for (Call* call : {first.get(), second.get()}) {
    call->respond(200, {"Content-Type: text/event-stream"});
    call->send("data: {\"usage\":300}\n\n");
    call->end();
  }
  CHECK(used(gateway) == 600);
}

TEST_CASE("what a reservation becomes when the response is no ordinary one") {
  Gateway gateway(budget("'json:usage'"));
  limit::EventCounts& events = gateway.policy->limits[0].counters->events();
  const auto call = gateway.start();
  SECTION("a 5xx gives it back") {
    call->respond(502);
    call->end();
    CHECK(used(gateway) == 0);
  }
  SECTION("with no response, it stands") {
    call->end(false);
    CHECK(used(gateway) == 400);
    CHECK(events.total(limit::Event::missing_cost) == 1);
  }
  SECTION("a stream that breaks off is no cheaper") {
    call->respond(200);
    call->send(R"({"usage":3})");
    call->end(false);
    CHECK(used(gateway) == 400);
  }
  SECTION("an excess that comes after the window's end is charged to the next") {
    call->respond(200);
    call->send(R"({"usage":450})");
    gateway.pass(1h);
    call->end();
    CHECK(used(gateway) == 50);
  }
}

TEST_CASE("a reservation of nothing still needs something to be left") {
  Gateway gateway(with_limit("{rate: 10/h, cost: {reserve: 0, from: 'header:Cost'}}"));
  gateway.start()->respond(200, {"Cost: 10"});
  CHECK(gateway.statuses(1) == "429");
}

TEST_CASE("only the listed statuses stay charged") {
  Gateway gateway(with_limit("{rate: 3/min, count_statuses: [401, 5XX]}"));
  CHECK(gateway.admitted(20) == 20);
  CHECK(gateway.statuses(2, {}, 401) == "401 401");
  const auto in_flight = gateway.start();
  CHECK(gateway.statuses(1) == "429");
  in_flight->respond(403);
  CHECK(gateway.statuses(2, {}, 503) == "503 429");
}

TEST_CASE("a ban comes from settled charges, and retries do not extend it") {
  Gateway gateway(with_limit("{rate: 2/min, per: ip, count_statuses: 401, ban: 15min}"));
  {
    const auto first = gateway.start();
    const auto second = gateway.start();
    CHECK(gateway.call()->header("Retry-After") == "60");
    first->respond(200);
    second->respond(401);
  }
  CHECK(gateway.statuses(1, {}, 401) == "401");
  CHECK(gateway.call()->header("Retry-After") == "900");
  CHECK(gateway.statuses(1, {.from = "192.0.2.2"}) == "200");
  gateway.pass(14min);
  CHECK(gateway.call()->header("RateLimit") == R"("/";r=0;t=60)");
  gateway.pass(1min);
  CHECK(gateway.statuses(1) == "200");
}

TEST_CASE("a counter that callers share is never banned") {
  Gateway gateway(with_limit("{rate: 1/min, per: 'header:K', missing: shared, ban: 1h}"));
  CHECK(gateway.statuses(2) == "200 429");
  gateway.pass(1min);
  CHECK(gateway.statuses(1) == "200");
}

}  // namespace penstock::testing
