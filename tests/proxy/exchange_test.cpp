#include <format>
#include <random>

#include "net/memory_budget.hpp"
#include "proxy/proxy_fixture.hpp"

namespace penstock::testing {
namespace {

using Kind = http::Failure::Kind;
using enum http::PauseReason;

// More than a stream buffers before it is congested.
std::string large_data() { return std::string(net::Connection::congestion_threshold + 1, ' '); }

}  // namespace

TEST_CASE_METHOD(ProxyFixture, "an exchange relays a request and its response") {
  const FakeClientStream& client = post("question");
  FakeUpstreamStream& upstream = last_forwarded();
  CHECK((upstream.body == "question" && upstream.is_ended));
  upstream.peer_responds(201, "answer");
  CHECK((client.status == 201 && client.body == "answer" && client.is_ended));
  check_all_finished();
}

TEST_CASE_METHOD(ProxyFixture, "every way of ending releases both streams and the slot") {
  configure("routes: [{path: /, max_body: 8, limit: {concurrency: 1}}]");
  FakeClientStream& client = start();
  FakeUpstreamStream& upstream = last_forwarded();
  upstream.cancellation = http::Cancellation::not_sent;
  const auto check_client_got = [&](unsigned status, bool is_complete) {
    CHECK(client.status == status);
    CHECK(client.is_ended == is_complete);
  };
  SECTION("the client leaves") {
    client.peer_fails();
    check_client_got(0, false);
  }
  SECTION("the client leaves during the response") {
    upstream.peer_sends_head(200);
    client.peer_fails();
    check_client_got(200, false);
  }
  SECTION("the body is malformed") {
    client.peer_fails(Kind::malformed);
    check_client_got(400, true);
  }
  SECTION("the body is too long") {
    client.peer_sends("123456789");
    check_client_got(413, true);
    CHECK(upstream.body.empty());
  }
  SECTION("the upstream fails") {
    upstream.peer_fails();
    check_client_got(502, true);
  }
  SECTION("the upstream fails during the response") {
    upstream.peer_sends_head(200);
    upstream.peer_fails();
    check_client_got(200, false);
  }
  SECTION("the upstream refuses before the body has ended") {
    upstream.peer_responds(403);
    check_client_got(403, true);
  }
  SECTION("the upstream accepts before the body has ended, and still gets it") {
    upstream.peer_responds(200);
    client.peer_sends("late");
    client.peer_ends();
    CHECK((upstream.body == "late" && upstream.is_ended));
  }
  SECTION("memory is short") {
    loop.handle_event([&] {
      for (const net::MemoryUse& use : loop.list_memory_use()) use.owner->shed_memory(use.stream);
    });
    check_client_got(503, true);
  }
  SECTION("the gateway stops") {
    proxy.abandon_requests();
    check_client_got(0, false);
  }
  check_all_finished();
  post();
  CHECK(forwarded() == 2);
}

TEST_CASE_METHOD(ProxyFixture, "a timeout blames the side that is late") {
  configure("routes: [{path: /, timeouts: {response_head: 1ms, stall: 1ms}}]");
  const bool is_request_complete = GENERATE(false, true);
  const FakeClientStream& client = is_request_complete ? post() : start();
  run_until(loop, [&] { return client.is_released; });
  CHECK(client.status == (is_request_complete ? 504 : 408));
  check_all_finished();
}

TEST_CASE_METHOD(ProxyFixture, "a refused request never reaches the upstream") {
  configure(with_limit("0/s"));
  CHECK(post().status == 429);
  check_all_finished();
  CHECK(server.sessions.empty());
}

TEST_CASE_METHOD(ProxyFixture, "a queued request is forwarded in its turn, unless it has left") {
  configure(with_limit("{concurrency: 1, max_wait: 1h}"));
  post("first");
  post("second").peer_fails();
  post("third");
  REQUIRE(forwarded() == 1);
  last_forwarded().peer_responds();
  REQUIRE(forwarded() == 2);
  CHECK(last_forwarded().body == "third");
  last_forwarded().peer_responds();
  check_all_finished();
}

TEST_CASE_METHOD(ProxyFixture, "each direction pauses its source while its sink is congested") {
  FakeClientStream& client = start();
  client.peer_sends(large_data());
  CHECK(client.pauses == std::set{backpressure});
  FakeUpstreamStream& upstream = last_forwarded();
  CHECK_FALSE(client.is_paused());

  client.is_congested = upstream.is_congested = true;
  client.peer_sends("a");
  CHECK((client.is_paused() && !upstream.is_paused()));
  upstream.peer_sends_head(200);
  CHECK((client.is_paused() && upstream.is_paused()));
  client.peer_drains();
  CHECK((client.is_paused() && !upstream.is_paused()));
  client.is_congested = true;
  upstream.peer_sends("b");
  upstream.peer_drains();
  CHECK((!client.is_paused() && upstream.is_paused()));
}

TEST_CASE_METHOD(ProxyFixture, "an exchange lifts no pause but its own") {
  FakeClientStream& client = post();
  client.pause(pipelining);
  last_forwarded().is_congested = true;
  last_forwarded().peer_drains();
  CHECK(client.pauses == std::set{pipelining});
}

TEST_CASE_METHOD(ProxyFixture, "a client that leaves is still charged what its response cost") {
  configure(with_limit("{rate: 1000/h, align: first-request, cost: {reserve: 1, from: 'json:n'}}"));
  FakeClientStream& client = post();
  FakeUpstreamStream& upstream = last_forwarded();
  const bool leaves_before_head = GENERATE(false, true);
  client.is_congested = true;
  if (leaves_before_head) client.peer_fails();
  upstream.peer_sends_head(200);
  client.peer_fails();
  CHECK((!upstream.is_released && !upstream.is_paused()));
  upstream.peer_sends(R"({"n":300})");
  upstream.peer_ends();
  check_all_finished();

  const FakeClientStream& next = post();
  last_forwarded().peer_sends_head(200);
  CHECK(next.remaining == "699");
}

TEST_CASE_METHOD(ProxyFixture, "a client that leaves keeps its slot while the upstream works") {
  configure(with_limit("{concurrency: 1}"));
  FakeClientStream& client = post();
  FakeUpstreamStream& upstream = last_forwarded();
  const auto leave = [&] {
    client.peer_fails();
    CHECK(upstream.is_cancelled());
    CHECK(post().status == 429);
  };
  SECTION("until it answers") {
    leave();
    upstream.peer_sends_head(200);
  }
  SECTION("until it closes") {
    leave();
    upstream.peer_fails(Kind::unprocessed);
  }
  SECTION("until the gateway stops") {
    leave();
    proxy.finish_cancelled_requests();
  }
  SECTION("for a typical response time, if nothing will show that it has stopped") {
    upstream.cancellation = http::Cancellation::unconfirmed;
    client.peer_fails();
    CHECK(upstream.is_released);
    run_until(loop, [&] { return proxy.is_idle(); });
  }
  check_all_finished();
  post();
  CHECK(forwarded() == 2);
}

TEST_CASE_METHOD(ProxyFixture, "a body that holds the key is read whole before the decision") {
  configure(with_limit("{rate: 1/h, align: first-request, per: 'body:k'}"));
  FakeClientStream& client = start("POST", "/", true);
  CHECK(client.status == 100);
  client.peer_sends(R"({"k":)");
  CHECK(forwarded() == 0);
  client.peer_sends(R"("ann"})");
  client.peer_ends();
  CHECK(last_forwarded().body == R"({"k":"ann"})");
  CHECK(post(R"({"k":"ann"})").status == 429);
  post(R"({"k":"bob"})");
  CHECK(forwarded() == 2);
}

TEST_CASE_METHOD(ProxyFixture, "a large body that holds the key is paused until it has memory") {
  configure(with_limit("{rate: 1/h, per: 'body:k'}"));
  net::MemoryBudget budget(1, 1000);
  loop.watch_memory(&budget, {});
  FakeClientStream& client = start();
  client.peer_sends(large_data());
  CHECK(client.pauses == std::set{memory});
  SECTION("memory is freed") { budget.set_limit(100 << 20); }
  SECTION("the rest was already on its way") { client.peer_ends(); }
  SECTION("a new config does not need the body") { configure("routes: [{path: /}]"); }
  run_until(loop, [&] { return !client.is_paused(); });
  loop.watch_memory(nullptr, {});
}

TEST_CASE_METHOD(ProxyFixture, "the client does not notice a retry") {
  const FakeClientStream& client = post("question");
  last_forwarded().peer_fails(Kind::unprocessed);
  REQUIRE(forwarded() == 2);
  CHECK(last_forwarded().body == "question");
  last_forwarded().peer_responds();
  CHECK(client.status == 200);
  check_all_finished();
}

namespace {

// Plays many clients and the server. A request's path ends with its client's index.
struct RandomTraffic : ProxyFixture {
  bool one_in(unsigned count) { return random() % count == 0; }

  void start_request() {
    constexpr std::array routes{"plain", "slot", "cost", "body"};
    const char* const route = routes.at(random() % routes.size());
    start(one_in(2) ? "PUT" : "POST", std::format("/{}/{}", route, clients.size()), one_in(4));
  }

  void step(FakeClientStream& client) {
    if (client.is_released) return;
    if (one_in(15)) return client.peer_fails(one_in(3) ? Kind::malformed : Kind::broken);
    if (one_in(4)) return toggle_congestion(client);
    if (client.has_peer_ended) return one_in(4) ? client.peer_half_closes() : void();
    if (one_in(3)) return client.peer_ends();
    client.peer_sends(one_in(4) ? large_data() : std::to_string(random()));
  }

  void step(FakeUpstreamStream& upstream) {
    if (upstream.is_released) return;
    if (one_in(8)) {
      constexpr std::array before_reply{Kind::unprocessed, Kind::unanswered, Kind::dropped};
      return upstream.peer_fails(upstream.status == 0 ? before_reply.at(random() % 3)
                                                      : Kind::broken);
    }
    if (one_in(4)) return toggle_congestion(upstream);
    if (upstream.status < 200)
      return upstream.peer_sends_head(one_in(4) ? 103 : one_in(4) ? 500 : 200);
    if (upstream.has_peer_ended) return;
    one_in(3) ? upstream.peer_ends() : upstream.peer_sends(std::to_string(random()));
  }

  static void toggle_congestion(auto& stream) {
    stream.is_congested ? stream.peer_drains() : void(stream.is_congested = true);
  }

  // One of the newest, since the older ones have mostly ended.
  void step_one_of(auto& streams) {
    if (streams.empty()) return;
    step(streams[streams.size() - 1 - random() % std::min(streams.size(), 6UZ)]);
  }

  // Every peer completes its message, unless it is paused. So a pause that is never lifted leaves
  // its request unfinished.
  void complete_messages() {
    for (FakeClientStream& client : clients) {
      client.peer_drains();
      if (!client.is_paused() && !client.has_peer_ended) client.peer_ends();
    }
    for (std::size_t index = 0, count = forwarded(); index < count; ++index) {
      FakeUpstreamStream& upstream = server.streams[index];
      upstream.peer_drains();
      if (upstream.is_released || upstream.is_paused() || upstream.has_peer_ended) continue;
      upstream.status < 200 ? upstream.peer_sends_head(200) : upstream.peer_ends();
    }
  }

  void check_nothing_was_mixed_up() {
    std::vector<int> processed(clients.size());
    for (const FakeUpstreamStream& upstream : server.streams) {
      CAPTURE(upstream.target);
      const std::size_t index = std::stoul(upstream.target.substr(upstream.target.rfind('/') + 1));
      const FakeClientStream& client = clients.at(index);
      CHECK(bool(client.peer_body.starts_with(upstream.body)));
      CHECK((!upstream.is_ended || upstream.body == client.peer_body));
      CHECK(client.status != 429);
      if (upstream.failure != Kind::unprocessed) CHECK(++processed[index] <= 2);
      if (upstream.status == 200 && client.status == 200 && client.is_ended)
        CHECK((upstream.has_peer_ended && client.body == upstream.peer_body));
    }
  }

  std::mt19937 random;
};

}  // namespace

TEST_CASE_METHOD(RandomTraffic, "in any order of events, every request finishes once and intact") {
  const unsigned seed = GENERATE(1, 2, 3, 4);
  CAPTURE(seed);
  random.seed(seed);
  server.max_streams = seed % 2 == 0 ? 1 : 3;
  configure(R"(routes:
  - {path: /plain}
  - {path: /slot, limit: {concurrency: 2, max_wait: 1h}}
  - {path: /cost, limit: {rate: 30/h, cost: {reserve: 1, from: 'json:n'}}}
  - {path: /body, limit: {rate: 9999/h, per: 'body:k'}})");
  for (int event = 0; event < 3000; ++event) {
    if (one_in(12)) start_request();
    if (one_in(8)) run_ready(loop);
    one_in(2) ? step_one_of(clients) : step_one_of(server.streams);
  }
  for (int round = 0; round < 500 && !proxy.is_idle(); ++round) complete_messages();
  check_all_finished();
  check_nothing_was_mixed_up();

  // Both slots are free again, and no more than both.
  const std::size_t before = forwarded();
  CHECK(before > 100);
  for (int count = 0; count < 3; ++count) post("{}", "/slot");
  CHECK(forwarded() == before + 2);
}

}  // namespace penstock::testing
