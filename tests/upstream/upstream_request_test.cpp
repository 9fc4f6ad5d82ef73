#include "upstream/upstream_request.hpp"

#include "support/fake_streams.hpp"

namespace penstock::upstream {
namespace {

using Kind = http::Failure::Kind;
using testing::FakeUpstreamStream;

struct RequestFixture : http::ResponseListener {
  RequestFixture() { server.attach(context); }
  virtual ~RequestFixture() { request.release(); }

  void on_head(http::ResponseHead& response) override { status = response.status; }
  void on_data(std::string_view /*data*/) override {}
  void on_end(const http::Fields& /*trailers*/) override { request.release(); }
  void on_drained() override { ++drains; }
  void on_failure(const http::Failure& reported) override {
    CHECK_FALSE(failure.has_value());
    failure = reported.kind;
    request.release();
  }

  void use_servers(std::vector<ServerAddress> servers) {
    target = std::make_shared<UpstreamState>(UpstreamSettings{"api", std::move(servers)});
    balancer = LoadBalancer::make(context, target);
  }
  void start(std::string_view method) {
    if (!balancer) use_servers({server.address()});
    head.method = method;
    head.target = "/";
    request.start(*balancer, head, std::chrono::hours(1), {});
  }
  // The newest stream, once any connection has been made.
  FakeUpstreamStream& stream() {
    testing::run_ready(loop);
    REQUIRE_FALSE(server.streams.empty());
    return server.streams.back();
  }
  std::size_t attempts() {
    testing::run_ready(loop);
    return server.streams.size();
  }

  net::Loop loop;
  testing::FakeServer server{loop};
  PoolContext context{loop};
  std::shared_ptr<UpstreamState> target;
  std::shared_ptr<LoadBalancer> balancer;
  http::RequestHead head;
  UpstreamRequest request{loop, *this};
  unsigned status = 0;
  int drains = 0;
  std::optional<Kind> failure;
};

}  // namespace

TEST_CASE_METHOD(RequestFixture, "an upstream request buffers its body until it is connected") {
  const std::string large(net::Connection::congestion_threshold, 'b');
  request.send_data("a");
  start("POST");
  CHECK_FALSE(request.congested());
  request.send_data(large);
  CHECK(request.congested());
  CHECK((stream().body == "a" + large));
  CHECK((drains == 1 && !request.congested()));
}

TEST_CASE_METHOD(RequestFixture, "a request is retried only if that is safe, with its whole body") {
  const std::string method = GENERATE("PUT", "POST");
  const Kind kind =
      GENERATE(Kind::unprocessed, Kind::unanswered, Kind::dropped, Kind::broken, Kind::malformed);
  CAPTURE(method, kind);
  start(method);
  request.send_data("one ");
  FakeUpstreamStream& first = stream();
  request.send_data("two");
  request.send_end({});
  first.peer_fails(kind);

  const bool may_be_unseen = kind == Kind::unanswered || kind == Kind::dropped;
  if (kind == Kind::unprocessed || (method == "PUT" && may_be_unseen)) {
    REQUIRE(attempts() == 2);
    CHECK((stream().body == "one two" && stream().is_ended));
    stream().peer_responds(201);
    CHECK((status == 201 && !failure));
  } else {
    CHECK(attempts() == 1);
    CHECK(failure == kind);
  }
}

TEST_CASE_METHOD(RequestFixture, "retries are bounded: one if the server may have acted") {
  const Kind kind = GENERATE(Kind::unprocessed, Kind::unanswered);
  start("GET");
  request.send_end({});
  for (int round = 0; round < 10 && !failure; ++round) stream().peer_fails(kind);
  CHECK(attempts() == (kind == Kind::unprocessed ? 4 : 2));
  CHECK(failure == kind);
}

TEST_CASE_METHOD(RequestFixture, "some requests are not retried even if unprocessed") {
  start("PUT");
  FakeUpstreamStream& first = stream();
  SECTION("the body is too long to keep") {
    request.send_data(std::string(UpstreamRequest::max_replay_size + 1, 'a'));
  }
  SECTION("a head has come") { first.peer_sends_head(100); }
  SECTION("it is cancelled") { CHECK(request.cancel() == http::Cancellation::pending); }
  first.peer_fails(Kind::unprocessed);
  CHECK(attempts() == 1);
  CHECK(failure == Kind::unprocessed);
}

TEST_CASE_METHOD(RequestFixture, "a stale connection is not held against its server") {
  start("GET");
  request.send_end({});
  stream().peer_responds();
  start("GET");
  request.send_end({});
  REQUIRE((attempts() == 2 && server.sessions.size() == 1));
  stream().peer_fails(Kind::unanswered);
  CHECK(target->health[0].is_up());
  REQUIRE((attempts() == 3 && server.sessions.size() == 2));
  stream().peer_fails(Kind::unanswered);
  CHECK_FALSE(target->health[0].is_up());
}

TEST_CASE_METHOD(RequestFixture, "any request goes to the next server if it cannot connect") {
  use_servers({server.dead_address(), server.address()});
  start("POST");
  request.send_data("body");
  CHECK(stream().body == "body");
  CHECK((!target->health[0].is_up() && target->health[1].is_up()));
}

TEST_CASE_METHOD(RequestFixture, "having no server is reported from the loop, unless released") {
  use_servers({server.address()});
  target->health[0].record_check(false, "it answered 500");
  start("GET");
  CHECK_FALSE(failure.has_value());
  const bool is_released = GENERATE(false, true);
  if (is_released) request.release();
  CHECK(attempts() == 0);
  CHECK(failure == (is_released ? std::nullopt : std::optional(Kind::unavailable)));
}

TEST_CASE_METHOD(RequestFixture, "release() gives back the server's load and the permit") {
  context.budget.capacity = 1;
  for (int round = 0; round < 3; ++round) {
    start("GET");
    if (round > 0) CHECK_FALSE(stream().is_released);
    request.release();
    CHECK(balancer->choose({})->load == 0);
  }
  CHECK((attempts() == 2 && stream().is_released && !failure));
}

TEST_CASE_METHOD(RequestFixture, "a connection that NTLM has authenticated is never reused") {
  head.fields.add("Authorization", "Basic abc, ntlm def");
  start("GET");
  CHECK((attempts() == 1 && server.sessions[0].is_closed()));
}

}  // namespace penstock::upstream
