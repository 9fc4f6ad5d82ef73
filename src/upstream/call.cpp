#include "upstream/call.hpp"

#include <algorithm>
#include <array>

#include "upstream/login.hpp"

namespace penstock::upstream {

using Kind = http::Failure::Kind;

namespace {

// A server that restarts its connections can turn one request away, unread, more than once.
constexpr unsigned most_repeats = 3;
constexpr unsigned most_interim_heads = 100;

bool is_idempotent(std::string_view method) {
  constexpr std::array<std::string_view, 6> methods{"GET", "HEAD",   "OPTIONS",
                                                    "PUT", "DELETE", "TRACE"};
  return std::ranges::find(methods, method) != methods.end();
}

}  // namespace

Call::Call(net::Loop& loop, http::ResponseListener& listener)
    : loop_(loop), listener_(listener), body_(loop.buffers()) {}

void Call::start(Group& group, http::RequestHead& head, Duration timeout,
                 const ConnectionShares::Requester& requester) {
  requester_ = requester;
  group_ = &group;
  head_ = &head;
  connect_timeout = timeout;
  needs_new_connection = false;
  progress_.client_gave_host = head.fields.has(http::FieldId::host);
  progress_.logs_in = logs_in_connection(head);
  if (progress_.logs_in) group.target().note_connection_login();
  if (!try_server({})) loop_.defer(report_no_server_);
}

void Call::report_no_server() {
  if (progress_.lacks_share) {
    return listener_.on_failure(
        {Kind::overloaded, "the caller or the upstream has its share of the file descriptors"});
  }
  listener_.on_failure({Kind::unavailable, "every server fails its health check"});
}

void Call::release() {
  leave_server();
  share_.give_back();
  report_no_server_.unlink();
  member_ = nullptr;
  body_.clear();
  if (!trailers_.fields.empty()) trailers_.clear();
  progress_ = {};
}

// Choosing a server

bool Call::try_server(const ServerSet& excluded) {
  Group::Member* const chosen = group_->choose(excluded);
  if (chosen == nullptr) return false;
  Pool& pool = group_->pool(*chosen, pool_use());
  if (pool.needs_connection_each() && !take_share()) return false;
  member_ = chosen;
  ++member_->load;
  pool_ = &pool;
  http::UpstreamSession* session = needs_new_connection ? nullptr : pool_->find_room();
  progress_.on_new_connection = session == nullptr;
  session != nullptr ? send_request(*session) : pool_->wait(*this);
  return true;
}

// It is kept from one server to the next.
bool Call::take_share() {
  progress_.lacks_share = !share_ && !share_.take(group_->shares(), requester_);
  return !progress_.lacks_share;
}

Pool::Use Call::pool_use() const {
  if (!head_->upgrade.empty()) return Pool::Use::upgrades;
  return progress_.logs_in ? Pool::Use::logins : Pool::Use::any;
}

void Call::leave_server() {
  if (pool_ == nullptr) return;
  if (is_linked()) pool_->stop_waiting(*this);
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->release();
  --member_->load;
  pool_ = nullptr;
}

void Call::on_session(http::UpstreamSession& session) {
  send_request(session);
  if (!congested()) listener_.on_drained();
}

void Call::on_no_session(const http::Failure& failure) {
  leave_server();
  if (failure.kind != Kind::unavailable)
    member_->health.note_failure(loop_.now().steady, failure.reason);
  progress_.failed_servers.set(member_->index);
  if (!try_server(progress_.failed_servers)) return listener_.on_failure(failure);
  if (!congested()) listener_.on_drained();
}

// The request

void Call::send_request(http::UpstreamSession& session) {
  const std::string& fixed_host = group_->target().settings.host;
  if (!fixed_host.empty()) {
    head_->fields.set("Host", fixed_host);
  } else if (!progress_.client_gave_host) {
    head_->fields.set("Host", member_->server.authority);
  }
  stream_ = &session.open(*this);
  // Keeping it for this client would not be safe either: a balancer in front sends many users'
  // requests on one connection.
  if (progress_.logs_in) session.close_when_idle();
  stream_->send_head(*head_);
  if (!body_.empty()) stream_->send_data(body_.view());
  if (progress_.body_ended) stream_->send_end(trailers_.fields);
  progress_.is_multiplexed = session.is_multiplexed();
  const bool will_outgrow = head_->content_length > most_replayed && !progress_.is_multiplexed;
  if (will_outgrow || body_.size() > most_kept()) forget_body();
}

void Call::send_data(std::string_view data) {
  if (stream_ != nullptr) {
    stream_->send_data(data);
    if (body_.size() + data.size() > most_kept()) forget_body();
  }
  if (progress_.has_whole_body) body_.append(data);
}

void Call::send_end(const http::Fields& trailers) {
  progress_.body_ended = true;
  trailers_.copy_fields(trailers);
  if (stream_ != nullptr) stream_->send_end(trailers);
}

bool Call::congested() const {
  return stream_ != nullptr ? stream_->congested()
                            : body_.size() > net::Connection::congestion_threshold;
}

http::Cancellation Call::cancel() {
  if (stream_ == nullptr) return http::Cancellation::not_sent;
  progress_.is_cancelled = true;
  forget_body();
  const http::Cancellation result = stream_->cancel();
  if (result != http::Cancellation::pending) leave_server();
  return result;
}

std::size_t Call::most_kept() const {
  return loop_.is_short_of_memory() ? BufferPool::smallest_block : most_replayed;
}

std::size_t Call::buffered_memory() const {
  return body_.capacity() + trailers_.memory() +
         (stream_ != nullptr ? stream_->buffered_memory() : 0);
}

void Call::forget_body() {
  progress_.has_whole_body = false;
  body_.clear();
}

// The response

void Call::resume(http::PauseReason reason) {
  if (stream_ != nullptr) stream_->resume(reason);
}

void Call::note_timeout() {
  if (stream_ != nullptr) member_->health.note_timeout(loop_.now().steady);
}

void Call::on_head(http::ResponseHead& head) {
  // Back-pressure does not hold heads up in HTTP/2, so their number has to be bounded.
  if (head.is_interim() && ++progress_.interim_heads > most_interim_heads) {
    return on_failure({Kind::malformed, "it sent more than 100 interim replies"});
  }
  forget_body();
  member_->health.note_success();
  listener_.on_head(head);
}

void Call::on_failure(const http::Failure& failure) {
  leave_server();
  if (progress_.is_cancelled) return listener_.on_failure(failure);
  // A kept connection may just have been stale; a new one has no such excuse.
  if (failure.kind == Kind::unanswered && progress_.on_new_connection) {
    member_->health.note_failure(loop_.now().steady, failure.reason);
  }
  if (!may_repeat_after(failure)) return listener_.on_failure(failure);
  needs_new_connection = failure.kind == Kind::unanswered;
  const ServerSet others_first = ServerSet(progress_.failed_servers).set(member_->index);
  if (!try_server(others_first) && !try_server(progress_.failed_servers)) {
    return listener_.on_failure(failure);
  }
  if (!congested()) listener_.on_drained();
}

bool Call::may_repeat_after(const http::Failure& failure) {
  if (!progress_.has_whole_body || ++progress_.repeats > most_repeats) return false;
  if (failure.kind == Kind::unprocessed) return true;
  return (failure.kind == Kind::unanswered || failure.kind == Kind::dropped) &&
         is_idempotent(head_->method) && !std::exchange(progress_.may_have_been_processed, true);
}

}  // namespace penstock::upstream
