#include "upstream/upstream_request.hpp"

#include <algorithm>
#include <array>
#include <cassert>

#include "upstream/connection_auth.hpp"

namespace penstock::upstream {

using Kind = http::Failure::Kind;

namespace {

// A server that restarts its connections can refuse the same request, unread, more than once.
constexpr unsigned max_retries = 3;
constexpr unsigned max_interim_heads = 100;

bool is_idempotent(std::string_view method) {
  return std::ranges::contains(std::array{"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE"},
                               method);
}

}  // namespace

UpstreamRequest::UpstreamRequest(net::Loop& loop, http::ResponseListener& listener)
    : loop_(loop), listener_(listener), body_(loop.buffers()) {}

void UpstreamRequest::start(LoadBalancer& balancer, http::RequestHead& head, Duration timeout,
                            const ConnectionBudget::Requester& requester) {
  assert(backend_ == nullptr && !report_no_server_.is_linked());
  requester_ = requester;
  balancer_ = &balancer;
  head_ = &head;
  connect_timeout = timeout;
  needs_new_connection = false;
  state_.client_gave_host = head.fields.has(http::FieldId::host);
  state_.uses_connection_auth = uses_connection_auth(head);
  if (state_.uses_connection_auth) balancer.state().warn_of_connection_auth();
  if (!try_backend({})) loop_.defer(report_no_server_);
}

void UpstreamRequest::report_no_server() {
  if (state_.is_over_budget) {
    return listener_.on_failure(
        {Kind::overloaded, "the caller or the upstream has its share of the file descriptors"});
  }
  listener_.on_failure({Kind::unavailable, "every server fails its health check"});
}

void UpstreamRequest::release() {
  release_backend();
  permit_.release();
  report_no_server_.unlink();
  backend_ = nullptr;
  body_.clear();
  if (!trailers_.fields.empty()) trailers_.clear();
  state_ = {};
}

// Choosing a server

bool UpstreamRequest::try_backend(const ServerSet& excluded) {
  LoadBalancer::Backend* const chosen = balancer_->choose(excluded);
  if (chosen == nullptr) return false;
  Pool& pool = balancer_->pool(*chosen, pool_use());
  // The permit is kept across retries.
  if (pool.needs_connection_each() && !permit_) {
    state_.is_over_budget = !permit_.acquire(balancer_->budget(), requester_);
    if (state_.is_over_budget) return false;
  }
  backend_ = chosen;
  ++backend_->load;
  pool_ = &pool;
  http::UpstreamSession* session = needs_new_connection ? nullptr : pool_->find_session();
  state_.on_new_connection = session == nullptr;
  session != nullptr ? send_request(*session) : pool_->wait(*this);
  return true;
}

Pool::Use UpstreamRequest::pool_use() const {
  if (!head_->upgrade.empty()) return Pool::Use::upgrades;
  return state_.uses_connection_auth ? Pool::Use::connection_auth : Pool::Use::any;
}

void UpstreamRequest::release_backend() {
  if (pool_ == nullptr) return;
  if (is_linked()) pool_->stop_waiting(*this);
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->release();
  --backend_->load;
  pool_ = nullptr;
}

void UpstreamRequest::on_session(http::UpstreamSession& session) {
  send_request(session);
  if (!congested()) listener_.on_drained();
}

void UpstreamRequest::on_no_session(const http::Failure& failure) {
  release_backend();
  if (failure.kind != Kind::unavailable)
    backend_->health.record_failure(loop_.now().steady, failure.reason);
  state_.failed_servers.set(backend_->index);
  if (!try_backend(state_.failed_servers)) return listener_.on_failure(failure);
  if (!congested()) listener_.on_drained();
}

// The request

void UpstreamRequest::send_request(http::UpstreamSession& session) {
  const std::string& fixed_host = balancer_->state().settings.host;
  if (!fixed_host.empty()) {
    head_->fields.set("Host", fixed_host);
  } else if (!state_.client_gave_host) {
    head_->fields.set("Host", backend_->server.authority);
  }
  stream_ = &session.open(*this);
  // Keeping an authenticated connection for this client would not be safe either: a balancer in
  // front sends many users' requests on one connection.
  if (state_.uses_connection_auth) session.close_when_idle();
  stream_->send_head(*head_);
  if (!body_.empty()) stream_->send_data(body_.view());
  if (state_.body_ended) stream_->send_end(trailers_.fields);
  state_.is_multiplexed = session.is_multiplexed();
  const bool will_outgrow = head_->content_length > max_replay_size && !state_.is_multiplexed;
  if (will_outgrow || body_.size() > replay_limit()) drop_buffered_body();
}

void UpstreamRequest::send_data(std::string_view data) {
  if (stream_ != nullptr) {
    stream_->send_data(data);
    if (body_.size() + data.size() > replay_limit()) drop_buffered_body();
  }
  if (state_.has_whole_body) body_.append(data);
}

void UpstreamRequest::send_end(const http::Fields& trailers) {
  state_.body_ended = true;
  trailers_.copy_fields(trailers);
  if (stream_ != nullptr) stream_->send_end(trailers);
}

bool UpstreamRequest::congested() const {
  return stream_ != nullptr ? stream_->congested()
                            : body_.size() > net::Connection::congestion_threshold;
}

http::Cancellation UpstreamRequest::cancel() {
  if (stream_ == nullptr) return http::Cancellation::not_sent;
  state_.is_cancelled = true;
  drop_buffered_body();
  const http::Cancellation result = stream_->cancel();
  if (result != http::Cancellation::pending) release_backend();
  return result;
}

std::size_t UpstreamRequest::replay_limit() const {
  return loop_.is_short_of_memory() ? BufferPool::smallest_block : max_replay_size;
}

std::size_t UpstreamRequest::buffered_memory() const {
  return body_.capacity() + trailers_.memory() +
         (stream_ != nullptr ? stream_->buffered_memory() : 0);
}

void UpstreamRequest::drop_buffered_body() {
  state_.has_whole_body = false;
  body_.clear();
}

// The response

void UpstreamRequest::resume(http::PauseReason reason) {
  if (stream_ != nullptr) stream_->resume(reason);
}

void UpstreamRequest::record_timeout() {
  if (stream_ != nullptr) backend_->health.record_timeout(loop_.now().steady);
}

void UpstreamRequest::on_head(http::ResponseHead& head) {
  // Back-pressure does not apply to heads in HTTP/2, so their number has to be bounded.
  if (head.is_interim() && ++state_.interim_heads > max_interim_heads) {
    return on_failure({Kind::malformed, "it sent more than 100 interim replies"});
  }
  drop_buffered_body();
  backend_->health.record_success();
  listener_.on_head(head);
}

void UpstreamRequest::on_failure(const http::Failure& failure) {
  release_backend();
  if (state_.is_cancelled) return listener_.on_failure(failure);
  // A reused connection may just have been stale, so only a new one counts against the server.
  if (failure.kind == Kind::unanswered && state_.on_new_connection) {
    backend_->health.record_failure(loop_.now().steady, failure.reason);
  }
  if (!may_retry_after(failure)) return listener_.on_failure(failure);
  needs_new_connection = failure.kind == Kind::unanswered;
  const ServerSet others_first = ServerSet(state_.failed_servers).set(backend_->index);
  if (!try_backend(others_first) && !try_backend(state_.failed_servers)) {
    return listener_.on_failure(failure);
  }
  if (!congested()) listener_.on_drained();
}

bool UpstreamRequest::may_retry_after(const http::Failure& failure) {
  if (!state_.has_whole_body || ++state_.retries > max_retries) return false;
  if (failure.kind == Kind::unprocessed) return true;
  return (failure.kind == Kind::unanswered || failure.kind == Kind::dropped) &&
         is_idempotent(head_->method) && !std::exchange(state_.may_have_been_processed, true);
}

}  // namespace penstock::upstream
