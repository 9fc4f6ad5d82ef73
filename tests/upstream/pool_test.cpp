#include "upstream/pool.hpp"

#include "support/fake_streams.hpp"

namespace penstock::upstream {
namespace {

// Opens a stream as soon as it is given a session.
struct TestWaiter final : Pool::Waiter, http::ResponseListener {
  TestWaiter(char waiter_name, std::string& shared_log) : name(waiter_name), log(shared_log) {
    connect_timeout = std::chrono::hours(1);
  }

  void on_session(http::UpstreamSession& given) override {
    log += name;
    session = &given;
    stream = static_cast<testing::FakeUpstreamStream*>(&given.open(*this));
    stream->send_head({});
    stream->send_end({});
  }
  void on_no_session(const http::Failure& failure) override {
    CHECK(failure.kind == http::Failure::Kind::unreachable);
    log += {name, '!'};
  }
  void on_head(http::ResponseHead& /*head*/) override {}
  void on_data(std::string_view /*data*/) override {}
  void on_end(const http::Fields& /*trailers*/) override { stream->release(); }
  void on_drained() override {}
  void on_failure(const http::Failure& /*failure*/) override { stream->release(); }

  char name;
  std::string& log;
  http::UpstreamSession* session = nullptr;
  testing::FakeUpstreamStream* stream = nullptr;
};

struct PoolFixture {
  PoolFixture() { server.attach(context); }

  TestWaiter& wait(char name, bool needs_new_connection = false) {
    TestWaiter& waiter = waiters.emplace_back(name, served);
    waiter.needs_new_connection = needs_new_connection;
    pool.wait(waiter);
    return waiter;
  }
  // The names of the waiters that have been served since the last call; "a!" if a has failed.
  std::string run() {
    testing::run_ready(loop);
    return std::exchange(served, {});
  }

  net::Loop loop;
  testing::FakeServer server{loop};
  PoolContext context{loop};
  UpstreamSettings settings{"api", {server.address()}};
  Pool pool{context, settings, settings.servers[0], Pool::Use::any};
  std::string served;
  std::deque<TestWaiter> waiters;
};

}  // namespace

TEST_CASE_METHOD(PoolFixture, "a pool opens a connection for each waiter, and serves in order") {
  for (const char name : {'a', 'b', 'c'}) wait(name);
  CHECK(served.empty());
  CHECK(run() == "abc");
  CHECK(server.sessions.size() == 3);
  CHECK(pool.find_session() == nullptr);
}

TEST_CASE_METHOD(PoolFixture, "a pool reuses the connection that was used last") {
  const TestWaiter& first = wait('a');
  const TestWaiter& second = wait('b');
  REQUIRE(run() == "ab");
  second.stream->peer_responds();
  first.stream->peer_responds();
  CHECK(pool.find_session() == first.session);
  context.close_idle_connections();
  CHECK(pool.find_session() == nullptr);
  CHECK((server.sessions[0].is_closed() && server.sessions[1].is_closed()));
}

TEST_CASE_METHOD(PoolFixture, "a freed connection goes to the first waiter, from the loop") {
  const TestWaiter& first = wait('a');
  REQUIRE(run() == "a");
  const TestWaiter& second = wait('b');
  wait('c');
  first.stream->has_peer_ended = true;
  first.stream->release();
  CHECK(served.empty());
  CHECK(run() == "bc");
  CHECK(second.session == first.session);
}

TEST_CASE_METHOD(PoolFixture, "a waiter that needs a new connection is not given an idle one") {
  const TestWaiter& first = wait('a');
  REQUIRE(run() == "a");
  const TestWaiter& second = wait('b', true);
  first.stream->peer_responds();
  CHECK(run() == "b");
  CHECK(second.session != first.session);
}

TEST_CASE_METHOD(PoolFixture, "a pool opens only as many multiplexed connections as it needs") {
  server.max_streams = 3;
  wait('a');
  REQUIRE(run() == "a");
  server.sessions[0].close_when_idle();
  for (const char name : {'b', 'c', 'd', 'e'}) wait(name);
  CHECK(run() == "bcde");
  CHECK(server.sessions.size() == 1 + 2);
}

TEST_CASE_METHOD(PoolFixture, "a waiter that has left is not called, and its connection is used") {
  pool.stop_waiting(wait('a'));
  wait('b');
  CHECK(run() == "b");
  CHECK(server.sessions.size() == 1);
}

TEST_CASE_METHOD(PoolFixture, "a connection that fails at once is reported from the loop") {
  server.stop_listening();
  wait('a');
  wait('b');
  CHECK(served.empty());
  CHECK(run() == "a!b!");
}

}  // namespace penstock::upstream
