#include "upstream/pool.hpp"

#include "h1/upstream_session.hpp"
#include "h2/upstream_session.hpp"

namespace penstock::upstream {

void PoolContext::close_spare_connections() {
  for (Pool& pool : pools) pool.close_idle_sessions();
}

Pool::Pool(PoolContext& pool_context, const UpstreamSettings& upstream, const ServerAddress& server,
           Use use)
    : pool_context_(pool_context),
      upstream_(upstream),
      server_(server),
      use_(use),
      addresses_(pool_context.loop, server, *this) {
  pool_context.pools.push_back(*this);
  if (server.scheme == Scheme::h2c) expect_streams(h2::UpstreamSession::max_streams);
}

void Pool::expect_streams(std::size_t count) {
  if (use_ == Use::any) streams_per_connection_ = count;
}

Pool::~Pool() {
  on_addresses_changed();
  while (!connectors_.empty()) connectors_.front().cancel();
}

http::UpstreamSession* Pool::find_room() {
  while (!with_room_.empty()) {
    http::UpstreamSession& session = with_room_.front();
    if (session.has_room()) return &session;
    with_room_.pop_front();
    full_.push_back(session);
  }
  return nullptr;
}

void Pool::on_room(http::UpstreamSession& session) {
  session.unlink();
  with_room_.push_front(session);
  if (!waiters_.empty()) pool_context_.loop.defer(serve_waiters_);
}

void Pool::close_idle_sessions() {
  while (http::UpstreamSession* session = find_room()) session->close_when_idle();
}

void Pool::on_addresses_changed() {
  full_.splice(full_.end(), with_room_);
  while (!full_.empty()) full_.front().close_when_idle();
}

// Waiting

void Pool::wait(Waiter& waiter) {
  // Those who need a new connection go first, which is where on_dialled() starts.
  waiter.needs_new_connection ? waiters_.push_front(waiter) : waiters_.push_back(waiter);
  ++waiter_count_;
  connect_for_waiters();
}

void Pool::stop_waiting(Waiter& waiter) {
  waiter.unlink();
  --waiter_count_;
}

Pool::Waiter& Pool::take_first_waiter() {
  Waiter& waiter = waiters_.front();
  stop_waiting(waiter);
  return waiter;
}

void Pool::serve_waiters() {
  while (!waiters_.empty() && !waiters_.front().needs_new_connection) {
    http::UpstreamSession* session = find_room();
    if (session == nullptr) return;
    take_first_waiter().on_session(*session);
  }
}

// Connecting

void Pool::connect_for_waiters() {
  while (has_waiters_beyond_connectors()) {
    if (pool_context_.loop.outgoing_connections + connector_count_ >=
        pool_context_.shares.capacity) {
      pool_context_.close_spare_connections();
    }
    auto* dial = new Connector(pool_context_.loop, *this, waiters_.back().connect_timeout);
    connectors_.push_back(*dial);
    ++connector_count_;
    if (addresses_.are_known()) dial->connect(addresses_.take_turn(), addresses_.error());
  }
}

void Pool::on_addresses_known() {
  for (Connector& dial : connectors_) {
    if (!dial.has_started()) dial.connect(addresses_.take_turn(), addresses_.error());
  }
}

void Pool::prepare(net::Connection& connection) {
  if (server_.scheme != Scheme::https) return;
  const std::string& name =
      upstream_.tls.server_name.empty() ? server_.host : upstream_.tls.server_name;
  connection.connect_tls(*upstream_.tls.context, name, allows_http2());
}

void Pool::on_connected(std::unique_ptr<net::Connection> connection) {
  --connector_count_;
  const bool is_http2 = connection->tls() != nullptr
                            ? connection->tls()->chose_http2()
                            : allows_http2() && server_.scheme == Scheme::h2c;
  http::UpstreamSession* session = nullptr;
  if (is_http2) {
    session = new h2::UpstreamSession(pool_context_.loop, std::move(connection), *this,
                                      streams_per_connection_);
  } else {
    streams_per_connection_ = 1;
    session = new h1::UpstreamSession(pool_context_.loop, std::move(connection), *this,
                                      pool_context_.scratch);
  }
  with_room_.push_front(*session);
  while (!waiters_.empty() && session->has_room()) take_first_waiter().on_session(*session);
  serve_waiters();
  connect_for_waiters();
}

void Pool::on_connect_failed(const http::Failure& failure) {
  --connector_count_;
  if (failure.kind == http::Failure::Kind::unavailable) pool_context_.close_spare_connections();
  while (has_waiters_beyond_connectors()) take_first_waiter().on_no_session(failure);
}

}  // namespace penstock::upstream
