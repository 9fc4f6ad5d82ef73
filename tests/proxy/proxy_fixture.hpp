#pragma once

#include "proxy/proxy.hpp"
#include "support/fake_streams.hpp"

namespace penstock::testing {

// A real Proxy and limiter, between fake clients and a fake server.
struct ProxyFixture {
  ProxyFixture() {
    server.attach(proxy.pool_context());
    configure("routes: [{path: /}]");
  }

  void configure(const std::string& yaml) {
    config.reload(yaml);
    proxy.configure(config.policy, {target},
                    std::make_unique<telemetry::Recorder>(*config.policy, config.settings.log,
                                                          nullptr, 0, lines));
  }

  // Sends the head of a request whose body is still to come.
  FakeClientStream& start(std::string_view method = "POST", std::string_view path = "/",
                          bool expects_continue = false) {
    FakeClientStream& client = clients.emplace_back(loop);
    http::RequestHead head;
    head.method = method;
    head.target = head.arena.copy(path);
    head.version = "1.1";
    head.has_body = true;
    head.fields.add("Host", "example.com");
    if (expects_continue) head.fields.add("Expect", "100-continue");
    loop.handle_event([&] { proxy.on_request(client, head); });
    return client;
  }
  // Sends a whole request.
  FakeClientStream& post(std::string_view body = "{}", std::string_view path = "/") {
    FakeClientStream& client = start("POST", path);
    client.peer_sends(body);
    client.peer_ends();
    return client;
  }
  // How many requests have reached the server, once any connections have been made.
  std::size_t forwarded() {
    run_ready(loop);
    return server.streams.size();
  }
  FakeUpstreamStream& last_forwarded() {
    REQUIRE(forwarded() > 0);
    return server.streams.back();
  }
  // The fakes check that no stream is released twice.
  void check_all_finished() {
    run_ready(loop);
    CHECK(proxy.is_idle());
    CHECK(std::ranges::all_of(clients, &FakeClientStream::is_released));
    CHECK(std::ranges::all_of(server.streams, &FakeUpstreamStream::is_released));
  }

  Gateway config{"routes: [{path: /}]"};
  net::Loop loop;
  FakeServer server{loop};
  std::deque<FakeClientStream> clients;
  std::shared_ptr<upstream::UpstreamState> target = std::make_shared<upstream::UpstreamState>(
      upstream::UpstreamSettings{"api", {server.address()}});
  telemetry::AccessLog access_log;
  telemetry::LineWriter lines{loop, access_log};
  proxy::Proxy proxy{loop, "penstock-test"};
};

}  // namespace penstock::testing
