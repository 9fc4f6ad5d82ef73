#pragma once

#include "http/stream.hpp"
#include "upstream/addresses.hpp"
#include "upstream/connection_budget.hpp"
#include "upstream/connector.hpp"
#include "upstream/settings.hpp"

namespace penstock::upstream {

struct PoolContext;

// One worker's connections to one server. It opens no more than its requests need at once.
class Pool final : public Link<PoolContext>,
                   public http::UpstreamSession::Owner,
                   Connector::Owner,
                   Addresses::Owner {
 public:
  class Waiter : public Link<Waiter> {
   public:
    virtual void on_session(http::UpstreamSession& session) = 0;
    virtual void on_no_session(const http::Failure& failure) = 0;

    Duration connect_timeout{};
    // After one kept connection has turned out stale, the others are suspect too.
    bool needs_new_connection = false;

   protected:
    ~Waiter() = default;
  };

  // The requests that a pool's connections are for.
  enum class Use : std::uint8_t {
    any,
    // These need HTTP/1.1.
    upgrades,
    // Each has a connection to itself, even in HTTP/2.
    connection_auth,
  };
  static constexpr std::size_t use_count = 3;

  Pool(PoolContext& pool_context, const UpstreamSettings& upstream, const ServerAddress& server,
       Use use);
  ~Pool();

  bool needs_connection_each() const { return streams_per_connection_ == 1; }
  // A session with room for a stream, if there is one.
  http::UpstreamSession* find_session();
  // The waiter is called from the loop, never from within this call.
  void wait(Waiter& waiter);
  void stop_waiting(Waiter& waiter);
  void close_idle_sessions();

 private:
  friend PoolContext;

  void on_room(http::UpstreamSession& session) override;
  void on_stream_limit(std::size_t limit) override { expect_streams(limit); }

  void prepare(net::Connection& connection) override;
  void on_address_failed(const net::Endpoint& endpoint) override {
    addresses_.record_failure(endpoint);
  }
  void on_connected(std::unique_ptr<net::Connection> connection) override;
  void on_connect_failed(const http::Failure& failure) override;

  void on_resolved() override;
  void on_addresses_changed() override;
  bool has_connections() const override {
    return !available_.empty() || !full_.empty() || !connectors_.empty();
  }

  bool allows_http2() const { return use_ != Use::upgrades; }
  http::UpstreamSession& make_session(std::unique_ptr<net::Connection> connection);
  void expect_streams(std::size_t count);
  void serve_waiters();
  void connect_for_waiters();
  bool needs_more_connections() const {
    return waiter_count_ > connector_count_ * streams_per_connection_;
  }
  Waiter& take_first_waiter();

  PoolContext& pool_context_;
  const UpstreamSettings& upstream_;
  const ServerAddress& server_;
  const Use use_;
  // How many streams the next connection is expected to carry.
  std::size_t streams_per_connection_ = 1;
  Addresses addresses_;

  // Most recently used first, so that the rest fall idle and close.
  List<http::UpstreamSession, http::UpstreamSession> available_;
  List<http::UpstreamSession, http::UpstreamSession> full_;
  List<Connector, Connector> connectors_;
  List<Waiter, Waiter> waiters_;
  std::size_t connector_count_ = 0;
  std::size_t waiter_count_ = 0;
  net::Task serve_waiters_ = net::Task::of<&Pool::serve_waiters>(this);
};

// What all the pools on one loop share.
struct PoolContext {
  net::Loop& loop;
  http::ResponseHead scratch;
  List<Pool, PoolContext> pools;
  ConnectionBudget budget;
  // Unit tests replace this, to put fake sessions on new connections.
  std::function<http::UpstreamSession&(Pool&, std::unique_ptr<net::Connection>)> make_session =
      &Pool::make_session;

  // Closes idle connections, to free their descriptors.
  void close_idle_connections();
};

}  // namespace penstock::upstream
