#include "upstream/pool.hpp"

#include <cassert>

#include "h1/upstream_session.hpp"
#include "h2/upstream_session.hpp"

namespace penstock::upstream {

void PoolContext::close_idle_connections() {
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

http::UpstreamSession* Pool::find_session() {
  while (!available_.empty()) {
    http::UpstreamSession& session = available_.front();
    if (session.has_room()) return &session;
    available_.pop_front();
    full_.push_back(session);
  }
  return nullptr;
}

void Pool::on_room(http::UpstreamSession& session) {
  session.unlink();
  available_.push_front(session);
  if (!waiters_.empty()) pool_context_.loop.defer(serve_waiters_);
}

void Pool::close_idle_sessions() {
  while (http::UpstreamSession* session = find_session()) session->close_when_idle();
}

void Pool::on_addresses_changed() {
  full_.splice(full_.end(), available_);
  while (!full_.empty()) full_.front().close_when_idle();
}

// Waiting

void Pool::wait(Waiter& waiter) {
  const NoCallbacks check;
  assert(!waiter.is_linked());
  // A waiter that needs a new connection goes first, because on_connected() serves from the front.
  waiter.needs_new_connection ? waiters_.push_front(waiter) : waiters_.push_back(waiter);
  ++waiter_count_;
  connect_for_waiters();
}

void Pool::stop_waiting(Waiter& waiter) {
  assert(waiter.is_linked() && waiter_count_ > 0);
  waiter.unlink();
  --waiter_count_;
}

Pool::Waiter& Pool::take_first_waiter() {
  Waiter& waiter = waiters_.front();
  stop_waiting(waiter);
  return notify(&waiter);
}

void Pool::serve_waiters() {
  while (!waiters_.empty() && !waiters_.front().needs_new_connection) {
    http::UpstreamSession* session = find_session();
    if (session == nullptr) return;
    take_first_waiter().on_session(*session);
  }
}

// Connecting

void Pool::connect_for_waiters() {
  while (needs_more_connections()) {
    if (pool_context_.loop.outgoing_connections + connector_count_ >=
        pool_context_.budget.capacity) {
      pool_context_.close_idle_connections();
    }
    auto* connector = new Connector(pool_context_.loop, *this, waiters_.back().connect_timeout);
    connectors_.push_back(*connector);
    ++connector_count_;
    if (addresses_.is_resolved())
      connector->connect(addresses_.in_connect_order(), addresses_.error());
  }
}

void Pool::on_resolved() {
  for (Connector& connector : connectors_) {
    if (!connector.has_started())
      connector.connect(addresses_.in_connect_order(), addresses_.error());
  }
}

void Pool::prepare(net::Connection& connection) {
  if (server_.scheme != Scheme::https) return;
  const std::string& name =
      upstream_.tls.server_name.empty() ? server_.host : upstream_.tls.server_name;
  connection.connect_tls(*upstream_.tls.context, name, allows_http2());
}

http::UpstreamSession& Pool::make_session(std::unique_ptr<net::Connection> connection) {
  net::Loop& loop = pool_context_.loop;
  const bool is_http2 = connection->tls() != nullptr
                            ? connection->tls()->chose_http2()
                            : allows_http2() && server_.scheme == Scheme::h2c;
  if (is_http2)
    return *new h2::UpstreamSession(loop, std::move(connection), *this, streams_per_connection_);
  streams_per_connection_ = 1;
  return *new h1::UpstreamSession(loop, std::move(connection), *this, pool_context_.scratch);
}

void Pool::on_connected(std::unique_ptr<net::Connection> connection) {
  --connector_count_;
  http::UpstreamSession& session = pool_context_.make_session(*this, std::move(connection));
  available_.push_front(session);
  while (!waiters_.empty() && session.has_room()) take_first_waiter().on_session(session);
  serve_waiters();
  connect_for_waiters();
}

void Pool::on_connect_failed(const http::Failure& failure) {
  --connector_count_;
  if (failure.kind == http::Failure::Kind::unavailable) pool_context_.close_idle_connections();
  while (needs_more_connections()) take_first_waiter().on_no_session(failure);
}

}  // namespace penstock::upstream
