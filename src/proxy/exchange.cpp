#include "proxy/exchange.hpp"

#include <cassert>
#include <format>
#include <limits>

#include "proxy/forwarding.hpp"
#include "proxy/grpc.hpp"

namespace penstock::proxy {
namespace {

using Kind = http::Failure::Kind;
using Action = admission::Step::Action;
using http::PauseReason::backpressure;

constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();

// For a route on which no request has been answered yet.
constexpr Duration default_response_time = std::chrono::seconds(1);

}  // namespace

Exchange::Exchange(Proxy& proxy)
    : LoopOwned(proxy.loop_),
      proxy_(proxy),
      context_(&proxy, this),
      upstream_(loop(), upstream_side_),
      deadline_(loop(), [this] { on_timeout(); }) {}

// 1. The request head has arrived: decide, perhaps after reading the body or waiting

void Exchange::begin(http::ClientStream& client, http::RequestHead& head) {
  assert(phase_ == Phase::idle);
  client_ = &client;
  peer_ = client.peer();
  std::swap(request_, head);
  waiter_id_ = ++proxy_.last_waiter_id_;
  request_ended_ = has_body_memory_ = false;
  body_size_ = 0;
  awaits_memory_since_.reset();
  client.listen(client_side_);
  record_.begin(now());
  check_limits();
}

void Exchange::check_limits() {
  config_ = proxy_.config_;
  phase_ = Phase::deciding;
  context_.wants_client = recorder().wants_client();
  const admission::Step step =
      limiter().on_request_head(context_, *config_->policy, request_, peer_, waiter_id_, now());
  max_body_size_ = context_.match.route != nullptr ? route().max_body.value_or(no_limit) : no_limit;
  estimate_memory();
  if (context_.match.peer_is_trusted)
    client_->set_caller(context_.match.caller.address.caller_id());
  recorder().on_arrival(record_, request_, context_);
  if (step.action == Action::reply) return take_step(step);
  if (body_size_ <= max_body_size_ && acquire_client_permit()) return take_step(step);
  context_.cancel_forwarding();
  reject(body_size_ > max_body_size_ ? too_large : overloaded);
}

void Exchange::take_step(const admission::Step& step) {
  switch (step.action) {
    case Action::forward: return forward();
    case Action::read_body: return buffer_body(step.body_limit);
    case Action::wait: return wait_for_limit(step.until);
    case Action::reply:
      recorder().on_decision(record_, context_, now().steady);
      admission::write_reply(context_, proxy_.new_reply());
      send_reply();
      return finish();
  }
}

// The key is in the body, so the gateway sends any 100 Continue in the upstream's place.
void Exchange::buffer_body(std::size_t limit) {
  phase_ = Phase::buffering_body;
  max_body_size_ = std::min<std::uint64_t>(max_body_size_, limit);
  // Some of it may have come while the store was being asked.
  if (body_size_ > max_body_size_) return reject(too_large);
  if (request_ended_)
    return take_step(limiter().on_request_body(context_, upstream_.buffered_body(), now()));
  client_->resume(backpressure);
  if (request_.fields.has(http::FieldId::expect)) {
    request_.fields.remove(http::FieldId::expect);
    http::ResponseHead& interim = proxy_.new_reply().head;
    interim.status = 100;
    client_->send_head(interim);
  }
  reset_timeout();
}

void Exchange::wait_for_limit(SteadyTime until) {
  phase_ = Phase::waiting;
  deadline_.clear();
  if (until == SteadyTime::max()) return;
  if (context_.is_queued() && client_->is_half_closed()) return on_client_half_close();
  proxy_.waiting_[waiter_id_] = this;
  if (!wait_timer_) wait_timer_.emplace(loop(), [this] { on_wake(); });
  wait_timer_->set(until);
}

void Exchange::on_wake() {
  leave_wait();
  take_step(limiter().on_wake(context_, now()));
}

void Exchange::leave_wait() {
  phase_ = Phase::deciding;
  wake_.unlink();
  proxy_.waiting_.erase(waiter_id_);
  if (wait_timer_) wait_timer_->cancel();
}

// 2. The request is admitted: send it upstream

void Exchange::forward() {
  phase_ = Phase::awaiting_response;
  record_.forwarded = last_sent_ = now().steady;
  recorder().on_decision(record_, context_, now().steady);
  add_forwarding_fields(request_, peer_, context_.match.peer_is_trusted, proxy_.pseudonym_);
  limiter().on_forward(context_, request_);
  upstream_.start(balancer(), request_, route().action.timeouts.connect, requester());
  if (!upstream_.congested()) client_->resume(backpressure);
  reset_timeout();
}

void Exchange::on_request_data(std::string_view data) {
  if (data.size() > max_body_size_ - body_size_) return reject(too_large);
  body_size_ += data.size();
  last_sent_ = now().steady;
  upstream_.send_data(data);
  if (phase_ == Phase::buffering_body) {
    if (upstream_.congested() && !has_body_memory_) return reserve_body_memory();
  } else if (upstream_.congested()) {
    client_->pause(backpressure);
  }
  reset_timeout();
}

void Exchange::on_upstream_drained() {
  if (client_ != nullptr) client_->resume(backpressure);
  reset_timeout();
}

void Exchange::on_request_end(const http::Fields& trailers) {
  request_ended_ = true;
  last_sent_ = now().steady;
  stop_waiting_for_memory();
  upstream_.send_end(trailers);
  if (phase_ == Phase::buffering_body)
    return take_step(limiter().on_request_body(context_, upstream_.buffered_body(), now()));
  if (phase_ == Phase::responded) return finish();
  reset_timeout();
}

// 3. The response arrives: send it to the client

void Exchange::on_response_head(http::ResponseHead& head) {
  if (phase_ == Phase::cancelled) return head.is_interim() ? void() : finish();
  if (!head.is_interim()) {
    phase_ = Phase::responding;
    ends_with_grpc_status_ = request_.accepts_trailers && ends_with_grpc_status(head);
    if (upstream_.is_multiplexed() && context_.settlement.holds_slot()) {
      balancer().state().response_times.add(route().identity, now().steady - last_sent_);
    }
    upstream_wants_body_ = head.status < 300;
    if (head.status == 101) {
      // From here on it is a tunnel: the client's bytes are a second body, of any length.
      request_ended_ = false;
      max_body_size_ = no_limit;
    }
    limiter().on_response_head(context_, head, now());
    proxy_.add_date(head);
    record_.answered = now().steady;
    recorder().on_response(record_, head);
    reset_timeout();
  }
  if (client_ != nullptr) {
    client_->send_head(head);
    if (client_->congested()) upstream_.pause(backpressure);
  } else if (!context_.settlement.awaits_cost()) {
    finish();
  }
}

void Exchange::on_response_data(std::string_view data) {
  limiter().on_response_data(context_, data);
  reset_timeout();
  if (client_ == nullptr) return;
  record_.body_bytes += data.size();
  client_->send_data(data);
  if (client_->congested()) upstream_.pause(backpressure);
}

void Exchange::on_client_drained() {
  upstream_.resume(backpressure);
  if (phase_ != Phase::awaiting_response) reset_timeout();
}

void Exchange::on_response_end(const http::Fields& trailers) {
  phase_ = Phase::responded;
  if (client_ != nullptr) client_->send_end(trailers);
  if (request_ended_ || !upstream_wants_body_) return finish();
  upstream_.resume(backpressure);
}

// 4. Every request ends here

void Exchange::finish() {
  assert(phase_ != Phase::idle);
  if (phase_ == Phase::waiting) leave_wait();
  deadline_.clear();
  limiter().on_finish(context_, phase_ == Phase::responded, now());
  if (upstream_.server() != nullptr) record_.server = upstream_.server()->url;
  recorder().on_finish(record_, peer_, context_, now().steady);
  upstream_.release();
  client_permit_.release();
  if (client_ != nullptr) std::exchange(client_, nullptr)->release();
  request_.clear();
  config_.reset();
  phase_ = Phase::idle;
  proxy_.recycle(*this);
}

// At any time: the client fails or leaves

void Exchange::on_client_failure(const http::Failure& failure) {
  failure.kind == Kind::malformed ? reject({400, failure.reason}) : detach_client();
}

// The client may have left, and a queue must not fill up with requests that nobody waits for.
void Exchange::on_client_half_close() {
  context_.may_queue = false;
  if (phase_ == Phase::waiting && context_.is_queued()) loop().defer(wake_);
}

// The client is at fault, or asks too much. The limiter is not told this status, or a client could
// get itself a refund.
void Exchange::reject(const ErrorReply& error) {
  if (phase_ < Phase::responding) {
    error.write_to(proxy_.new_reply());
    send_reply();
  }
  detach_client();
}

// Leaving must not make a response cheaper: if one can still come, it is read for its cost.
void Exchange::detach_client() {
  const bool request_is_sent = request_ended_ || request_.content_length == body_size_;
  const bool response_can_come =
      phase_ == Phase::responding || (phase_ == Phase::awaiting_response && request_is_sent);
  if (client_ == nullptr) return finish();
  client_permit_.release();
  std::exchange(client_, nullptr)->release();
  if (!response_can_come || !context_.settlement.awaits_cost()) return cancel();
  request_ended_ = true;
  upstream_.resume(backpressure);
  reset_timeout();
}

// Most servers keep working after their caller has left, so leaving must not free a slot either.
void Exchange::cancel() {
  if (phase_ != Phase::awaiting_response || !context_.settlement.holds_slot() ||
      proxy_.is_stopping_) {
    return finish();
  }
  const http::Cancellation cancellation = upstream_.cancel();
  Duration time = route().action.timeouts.response_head;
  if (cancellation == http::Cancellation::unconfirmed) {
    const auto average_time = balancer().state().response_times.average(route().identity);
    time = std::min(time, average_time.value_or(default_response_time));
  }
  const Duration left = last_sent_ + time - now().steady;
  if (cancellation == http::Cancellation::not_sent || left <= Duration::zero()) return finish();
  phase_ = Phase::cancelled;
  deadline_.set(left);
}

// At any time: the upstream fails, or a timeout expires

void Exchange::on_upstream_failure(const http::Failure& failure) {
  if (phase_ >= Phase::responded) return finish();
  const ErrorReply error = error_for_upstream(failure.kind);
  upstream::UpstreamState& state = balancer().state();
  state.warnings.warn(
      now().steady,
      std::format("{} on route {}: {}: {}",
                  phase_ == Phase::responding ? "reply cut short" : std::to_string(error.status),
                  route().name,
                  upstream_.server() != nullptr ? upstream_.server()->url : state.settings.name,
                  failure.reason));
  if (phase_ == Phase::responding) return abort_response(error.status);
  http::Reply& reply = proxy_.new_reply();
  error.write_to(reply);
  failure.kind == Kind::overloaded ? context_.cancel_forwarding()
                                   : limiter().on_response_head(context_, reply.head, now());
  send_reply();
  finish();
}

// A gRPC client would take a reset for INTERNAL, which it does not retry.
void Exchange::abort_response(unsigned status) {
  if (client_ != nullptr && ends_with_grpc_status_) {
    http::Head& trailers = proxy_.new_reply().head;
    add_grpc_status(trailers, status);
    client_->send_end(trailers.fields);
  }
  finish();
}

void Exchange::reset_timeout() {
  if (phase_ == Phase::waiting || phase_ == Phase::cancelled) return;
  // A body that waits for memory tries again at the next tick.
  if (awaits_memory_since_) return deadline_.set(Duration::zero());
  const bool request_is_sent = phase_ == Phase::awaiting_response && request_ended_;
  deadline_.set(request_is_sent ? route().action.timeouts.response_head
                                : route().action.timeouts.stall);
}

void Exchange::on_timeout() {
  if (awaits_memory_since_) return reserve_body_memory();
  if (phase_ == Phase::cancelled) return finish();
  if (phase_ == Phase::awaiting_response && request_ended_) {
    upstream_.record_timeout();
    return on_upstream_failure({Kind::timed_out, "timed out waiting for the response head"});
  }
  const bool upstream_is_at_fault =
      phase_ == Phase::responding ? request_ended_ && (client_ == nullptr || !client_->congested())
                                  : phase_ == Phase::awaiting_response && upstream_.congested();
  if (upstream_is_at_fault)
    return on_upstream_failure({Kind::timed_out, "timed out: it has stalled"});
  reject({408, "the request's body stalled"});
}

// Sends the gateway's own reply, which the caller has written to proxy_.new_reply().
void Exchange::send_reply() {
  if (client_ == nullptr) return;
  // Recorded first, since gRPC turns every status into 200.
  recorder().on_response(record_, proxy_.reply_.head);
  if (is_grpc(request_)) {
    translate_for_grpc(proxy_.reply_, request_, context_.outcome == admission::Outcome::limited);
  }
  if (request_.method != "HEAD") record_.body_bytes = proxy_.reply_.body.size();
  proxy_.send_reply(*client_);
}

}  // namespace penstock::proxy
