#pragma once

#include <deque>
#include <set>
#include <string>

#include "support/gateway.hpp"
#include "support/run_loop.hpp"
#include "upstream/pool.hpp"

// Streams and sessions whose peer is the test. They fail it if the code under test breaks the
// contract in http/stream.hpp.
namespace penstock::testing {

inline void check_contract(bool holds, const char* rule) {
  if (!holds) FAIL_CHECK("broken stream contract: " << rule);
}

// The peer_*() calls each run as one event of the loop.
template <class Interface>
class FakeStream : public Interface {
 public:
  explicit FakeStream(net::Loop& loop) : loop_(loop) {}
  virtual ~FakeStream() = default;

  void send_data(std::string_view data) override {
    check_may_send();
    check_contract(has_head_, "the head comes before the data");
    body += data;
  }
  void send_end(const http::Fields& /*trailers*/) override {
    check_may_send();
    check_contract(has_head_, "the head comes before the end");
    is_ended = true;
  }
  bool congested() const override {
    check_in_use();
    return is_congested;
  }
  void pause(http::PauseReason reason) override {
    check_in_use();
    pauses.insert(reason);
  }
  void resume(http::PauseReason reason) override {
    check_in_use();
    pauses.erase(reason);
  }
  void release() override {
    check_in_use();
    is_released = true;
    pauses.clear();
  }

  void peer_sends(std::string_view data) {
    peer_body += data;
    notify_listener([&] { listener_->on_data(data); });
  }
  void peer_ends() {
    has_peer_ended = true;
    notify_listener([&] { listener_->on_end({}); });
  }
  void peer_drains() {
    if (std::exchange(is_congested, false)) notify_listener([&] { listener_->on_drained(); });
  }
  void peer_fails(http::Failure::Kind kind = http::Failure::Kind::broken) {
    failure = kind;
    notify_listener([&] {
      listener_->on_failure({kind, "the test says so"});
      check_contract(is_released, "on_failure() releases the stream");
    });
  }
  bool is_paused() const { return !pauses.empty(); }

  // What the code under test has done.
  std::string body;
  bool is_ended = false;
  bool is_released = false;
  std::set<http::PauseReason> pauses;

  // What the peer has done.
  std::string peer_body;
  bool has_peer_ended = false;
  bool is_congested = false;
  std::optional<http::Failure::Kind> failure;

 protected:
  void notify_listener(const std::function<void()>& call) {
    if (!is_released) loop_.handle_event(call);
  }
  void check_in_use() const { check_contract(!is_released, "no call follows release()"); }
  void check_may_send() const {
    check_in_use();
    check_contract(!is_ended && !is_cancelled_, "nothing is sent after send_end() or cancel()");
  }
  void record_head(bool is_final) {
    check_may_send();
    check_contract(!has_head_, "no head follows the final one");
    has_head_ = is_final;
  }

  net::Loop& loop_;
  http::StreamListener* listener_ = nullptr;
  bool has_head_ = false;
  bool is_cancelled_ = false;
};

class FakeClientStream final : public FakeStream<http::ClientStream> {
 public:
  using FakeStream::FakeStream;

  void send_head(const http::ResponseHead& head) override {
    record_head(!head.is_interim());
    status = head.status;
    remaining = head.fields.find("X-RateLimit-Remaining").value_or("");
  }
  const http::Peer& peer() const override {
    check_in_use();
    return peer_;
  }
  void listen(http::StreamListener& listener) override { listener_ = &listener; }
  void set_caller(std::uint64_t /*caller*/) override { check_in_use(); }
  bool is_only_stream() const override { return true; }

  void peer_half_closes() {
    notify_listener([&] { listener_->on_half_close(); });
  }

  // From the latest head, which may be an interim one.
  unsigned status = 0;
  std::string remaining;

 private:
  http::Peer peer_{IpAddress::parse("192.0.2.1").value(), "192.0.2.1"};
};

class FakeUpstreamStream final : public FakeStream<http::UpstreamStream> {
 public:
  FakeUpstreamStream(net::Loop& loop, http::ResponseListener& listener,
                     std::function<void(const FakeUpstreamStream&)> on_release)
      : FakeStream(loop), on_release_(std::move(on_release)) {
    listener_ = &listener;
  }

  void send_head(const http::RequestHead& head) override {
    record_head(true);
    target = head.target;
  }
  http::Cancellation cancel() override {
    check_in_use();
    is_cancelled_ = true;
    return cancellation;
  }
  void release() override {
    FakeStream::release();
    on_release_(*this);
  }
  std::size_t fixed_memory() const override { return 0; }
  std::size_t buffered_memory() const override { return 0; }

  void peer_sends_head(unsigned head_status) {
    http::ResponseHead head;
    head.status = status = head_status;
    head.has_body = !head.is_interim();
    head.fields.add("Content-Type", "application/json");
    notify_listener([&] { static_cast<http::ResponseListener*>(listener_)->on_head(head); });
  }
  void peer_responds(unsigned head_status = 200, std::string_view data = "{}") {
    peer_sends_head(head_status);
    peer_sends(data);
    peer_ends();
  }
  bool is_cancelled() const { return is_cancelled_; }

  std::string target;
  // Of the latest head that the peer has sent.
  unsigned status = 0;
  // What cancel() answers.
  http::Cancellation cancellation = http::Cancellation::pending;

 private:
  std::function<void(const FakeUpstreamStream&)> on_release_;
};

// Pools really connect to it, over a Unix socket, but each connection is then swapped for a fake
// session. It must outlive the users of its streams.
class FakeServer {
 public:
  // With room for one stream it acts like HTTP/1, and with more like HTTP/2.
  class Session final : public http::UpstreamSession {
   public:
    Session(FakeServer& server, Owner& owner) : server_(server), owner_(&owner) {}
    ~Session() = default;

    bool has_room() const override { return !is_closed() && in_use_ < server_.max_streams; }
    bool is_multiplexed() const override { return server_.max_streams > 1; }
    http::UpstreamStream& open(http::ResponseListener& listener) override {
      check_contract(has_room(), "only a session with room is asked for a stream");
      ++in_use_;
      return server_.streams.emplace_back(
          server_.loop_, listener, [this](const FakeUpstreamStream& one) { on_release(one); });
    }
    void close_when_idle() override {
      owner_ = nullptr;
      unlink();
    }
    bool is_closed() const { return owner_ == nullptr; }

   private:
    void on_release(const FakeUpstreamStream& stream) {
      const bool was_full = in_use_-- == server_.max_streams;
      const bool is_complete = stream.is_ended && stream.has_peer_ended;
      if (!is_multiplexed() && !is_complete) close_when_idle();
      if (was_full && !is_closed()) owner_->on_room(*this);
    }

    FakeServer& server_;
    Owner* owner_;
    std::size_t in_use_ = 0;
  };

  explicit FakeServer(net::Loop& loop) : loop_(loop) {}

  void attach(upstream::PoolContext& context) {
    context.make_session = [this](http::UpstreamSession::Owner& pool,
                                  std::unique_ptr<net::Connection> connection) -> Session& {
      net::Endpoint peer;
      check_contract(bool(listener_.accept(peer)), "a session has a connection");
      new DiscardedConnection(loop_, std::move(connection));
      pool.on_stream_limit(max_streams);
      return sessions.emplace_back(*this, pool);
    };
  }
  upstream::ServerAddress address() const { return address_of("socket"); }
  upstream::ServerAddress dead_address() const { return address_of("missing"); }
  void stop_listening() { listener_.close(); }

  std::size_t max_streams = 1;
  // In the order in which they were opened.
  std::deque<Session> sessions;
  std::deque<FakeUpstreamStream> streams;

 private:
  // A connection must not be destroyed from within its own event.
  struct DiscardedConnection final : net::LoopOwned {
    DiscardedConnection(net::Loop& loop, std::unique_ptr<net::Connection> discarded)
        : LoopOwned(loop), connection(std::move(discarded)) {
      connection->close();
      destroy_later();
    }
    std::unique_ptr<net::Connection> connection;
  };

  upstream::ServerAddress address_of(const std::string& name) const {
    return {folder_.path() + "/" + name, 0, upstream::Scheme::unix_socket, "localhost", name};
  }

  net::Loop& loop_;
  Scratch folder_;
  net::Socket listener_ = net::Socket::listen(net::Endpoint::unix_path(address().host), false);
};

}  // namespace penstock::testing
