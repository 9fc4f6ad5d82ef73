#include "proxy/exchange.hpp"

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
constexpr Duration assumed_response_time = std::chrono::seconds(1);

}  // namespace

Exchange::Exchange(Proxy& proxy)
    : LoopOwned(proxy.loop_),
      proxy_(proxy),
      context_(&proxy, this),
      call_(loop(), upstream_side_),
      deadline_(loop(), [this] { on_deadline(); }) {}

// Admission

void Exchange::begin(http::ClientStream& client, http::RequestHead& head) {
  client_ = &client;
  peer_ = client.peer();
  std::swap(request_, head);
  ticket_ = ++proxy_.last_ticket_;
  request_ended_ = has_room_for_body_ = false;
  body_size_ = 0;
  paused_since_.reset();
  client.listen(client_side_);
  record_.begin(now());
  admit();
}

void Exchange::admit() {
  config_ = proxy_.config_;
  phase_ = Phase::deciding;
  context_.wants_client = recorder().wants_client();
  const admission::Step step =
      limiter().on_request_head(context_, *config_->policy, request_, peer_, ticket_, now());
  body_allowance_ =
      context_.match.route != nullptr ? route().max_body.value_or(no_limit) : no_limit;
  estimate_memory();
  if (context_.match.peer_is_trusted)
    client_->set_caller(context_.match.caller.address.caller_id());
  recorder().on_arrival(record_, request_, context_);
  if (step.action == Action::reply) return follow(step);
  if (body_size_ <= body_allowance_ && take_client_connection()) return follow(step);
  context_.cancel_forwarding();
  reject(body_size_ > body_allowance_ ? too_large : overloaded);
}

void Exchange::follow(const admission::Step& step) {
  switch (step.action) {
    case Action::forward: return forward();
    case Action::read_body: return gather_body(step.body_limit);
    case Action::wait: return hold(step.until);
    case Action::reply:
      recorder().on_decision(record_, context_, now().steady);
      admission::write_reply(context_, proxy_.new_reply());
      send_reply();
      return finish();
  }
}

// The key is in the body, so the gateway has to invite it in the upstream's place.
void Exchange::gather_body(std::size_t limit) {
  phase_ = Phase::gathering_body;
  body_allowance_ = std::min<std::uint64_t>(body_allowance_, limit);
  // Some of it may have come while the store was being asked.
  if (body_size_ > body_allowance_) return reject(too_large);
  if (request_ended_) return follow(limiter().on_request_body(context_, call_.held_body(), now()));
  client_->resume(backpressure);
  if (request_.fields.has(http::FieldId::expect)) {
    request_.fields.remove(http::FieldId::expect);
    http::ResponseHead& invitation = proxy_.new_reply().head;
    invitation.status = 100;
    client_->send_head(invitation);
  }
  note_progress();
}

void Exchange::hold(SteadyTime until) {
  phase_ = Phase::held;
  deadline_.clear();
  if (until == SteadyTime::max()) return;
  if (context_.is_queued() && client_->is_half_closed()) return on_client_half_close();
  proxy_.held_[ticket_] = this;
  if (!hold_timer_) hold_timer_.emplace(loop(), [this] { wake(); });
  hold_timer_->set(until);
}

void Exchange::wake() {
  stop_holding();
  follow(limiter().on_wake(context_, now()));
}

void Exchange::stop_holding() {
  phase_ = Phase::deciding;
  wake_.unlink();
  proxy_.held_.erase(ticket_);
  if (hold_timer_) hold_timer_->cancel();
}

void Exchange::forward() {
  phase_ = Phase::awaiting_response;
  record_.forwarded = last_sent_ = now().steady;
  recorder().on_decision(record_, context_, now().steady);
  add_forwarding_fields(request_, peer_, context_.match.peer_is_trusted, proxy_.pseudonym_);
  limiter().on_forward(context_, request_);
  call_.start(group(), request_, route().action.timeouts.connect, requester());
  if (!call_.congested()) client_->resume(backpressure);
  note_progress();
}

// From the client to the upstream

void Exchange::on_request_data(std::string_view data) {
  if (data.size() > body_allowance_ - body_size_) return reject(too_large);
  body_size_ += data.size();
  last_sent_ = now().steady;
  call_.send_data(data);
  if (phase_ == Phase::gathering_body) {
    if (call_.congested() && !has_room_for_body_) return find_room_for_body();
  } else if (call_.congested()) {
    client_->pause(backpressure);
  }
  note_progress();
}

void Exchange::on_request_end(const http::Fields& trailers) {
  request_ended_ = true;
  last_sent_ = now().steady;
  stop_waiting_for_memory();
  call_.send_end(trailers);
  if (phase_ == Phase::gathering_body)
    return follow(limiter().on_request_body(context_, call_.held_body(), now()));
  if (phase_ == Phase::responded) return finish();
  note_progress();
}

void Exchange::on_upstream_drained() {
  if (client_ != nullptr) client_->resume(backpressure);
  note_progress();
}

void Exchange::on_client_failure(const http::Failure& failure) {
  failure.kind == Kind::malformed ? reject({400, failure.reason}) : part_with_client();
}

// The client is at fault, or asks too much. Its status settles nothing, or a client could refund
// itself.
void Exchange::reject(const ErrorReply& error) {
  if (phase_ < Phase::responding) {
    error.write_to(proxy_.new_reply());
    send_reply();
  }
  part_with_client();
}

// It may have left, and a queue must not fill up with requests that nobody waits for.
void Exchange::on_client_half_close() {
  context_.may_queue = false;
  if (phase_ == Phase::held && context_.is_queued()) loop().defer(wake_);
}

// Leaving must not make a response cheaper: if one can still come, it is read for its cost.
void Exchange::part_with_client() {
  const bool upstream_has_all = request_ended_ || request_.content_length == body_size_;
  const bool can_come =
      phase_ == Phase::responding || (phase_ == Phase::awaiting_response && upstream_has_all);
  if (client_ == nullptr) return finish();
  client_connection_.give_back();
  std::exchange(client_, nullptr)->release();
  if (!can_come || !context_.settlement.awaits_cost()) return cancel();
  request_ended_ = true;
  call_.resume(backpressure);
  note_progress();
}

// Most servers work on after their caller has left, so leaving must not free a slot either.
void Exchange::cancel() {
  if (phase_ != Phase::awaiting_response || !context_.settlement.holds_slot() ||
      proxy_.is_stopping_) {
    return finish();
  }
  const http::Cancellation cancellation = call_.cancel();
  Duration time = route().action.timeouts.response_head;
  if (cancellation == http::Cancellation::unconfirmed) {
    const auto usual = group().target().response_times.usual(route().identity);
    time = std::min(time, usual.value_or(assumed_response_time));
  }
  const Duration left = last_sent_ + time - now().steady;
  if (cancellation == http::Cancellation::not_sent || left <= Duration::zero()) return finish();
  phase_ = Phase::cancelled;
  deadline_.set(left);
}

// From the upstream to the client

void Exchange::on_response_head(http::ResponseHead& head) {
  if (phase_ == Phase::cancelled) return head.is_interim() ? void() : finish();
  if (!head.is_interim()) {
    phase_ = Phase::responding;
    ends_with_grpc_status_ = request_.accepts_trailers && ends_with_grpc_status(head);
    if (call_.is_multiplexed() && context_.settlement.holds_slot()) {
      group().target().response_times.add(route().identity, now().steady - last_sent_);
    }
    upstream_wants_body_ = head.status < 300;
    if (head.status == 101) {
      // From here on it is a tunnel: the client's bytes are a second body, of any length.
      request_ended_ = false;
      body_allowance_ = no_limit;
    }
    limiter().on_response_head(context_, head, now());
    proxy_.add_date(head);
    record_.answered = now().steady;
    recorder().on_response(record_, head);
    note_progress();
  }
  if (client_ != nullptr) {
    client_->send_head(head);
    if (client_->congested()) call_.pause(backpressure);
  } else if (!context_.settlement.awaits_cost()) {
    finish();
  }
}

void Exchange::on_response_data(std::string_view data) {
  limiter().on_response_data(context_, data);
  note_progress();
  if (client_ == nullptr) return;
  record_.body_bytes += data.size();
  client_->send_data(data);
  if (client_->congested()) call_.pause(backpressure);
}

void Exchange::on_response_end(const http::Fields& trailers) {
  phase_ = Phase::responded;
  if (client_ != nullptr) client_->send_end(trailers);
  if (request_ended_ || !upstream_wants_body_) return finish();
  call_.resume(backpressure);
}

void Exchange::on_client_drained() {
  call_.resume(backpressure);
  if (phase_ != Phase::awaiting_response) note_progress();
}

void Exchange::on_upstream_failure(const http::Failure& failure) {
  if (phase_ >= Phase::responded) return finish();
  const ErrorReply error = error_for_upstream(failure.kind);
  upstream::Target& target = group().target();
  target.warnings.warn(
      now().steady,
      std::format("{} on route {}: {}: {}",
                  phase_ == Phase::responding ? "reply cut short" : std::to_string(error.status),
                  route().name,
                  call_.server() != nullptr ? call_.server()->url : target.settings.name,
                  failure.reason));
  if (phase_ == Phase::responding) return cut_response_short(error.status);
  http::Reply& reply = proxy_.new_reply();
  error.write_to(reply);
  failure.kind == Kind::overloaded ? context_.cancel_forwarding()
                                   : limiter().on_response_head(context_, reply.head, now());
  send_reply();
  finish();
}

// A gRPC client would take a reset for INTERNAL, which it does not retry.
void Exchange::cut_response_short(unsigned status) {
  if (client_ != nullptr && ends_with_grpc_status_) {
    http::Head& trailers = proxy_.new_reply().head;
    add_grpc_status(trailers, status);
    client_->send_end(trailers.fields);
  }
  finish();
}

// Ending

void Exchange::note_progress() {
  if (phase_ == Phase::held || phase_ == Phase::cancelled) return;
  // A paused body looks for room again at the next tick.
  if (paused_since_) return deadline_.set(Duration::zero());
  const bool upstream_has_all = phase_ == Phase::awaiting_response && request_ended_;
  deadline_.set(upstream_has_all ? route().action.timeouts.response_head
                                 : route().action.timeouts.stall);
}

void Exchange::on_deadline() {
  if (paused_since_) return find_room_for_body();
  if (phase_ == Phase::cancelled) return finish();
  if (phase_ == Phase::awaiting_response && request_ended_) {
    call_.note_timeout();
    return on_upstream_failure({Kind::timed_out, "timed out waiting for the response head"});
  }
  const bool upstream_is_at_fault =
      phase_ == Phase::responding ? request_ended_ && (client_ == nullptr || !client_->congested())
                                  : phase_ == Phase::awaiting_response && call_.congested();
  if (upstream_is_at_fault)
    return on_upstream_failure({Kind::timed_out, "timed out: it has stalled"});
  reject({408, "the request's body stalled"});
}

void Exchange::send_reply() {
  if (client_ == nullptr) return;
  // Before gRPC makes a 200 of it.
  recorder().on_response(record_, proxy_.reply_.head);
  if (is_grpc(request_)) {
    translate_for_grpc(proxy_.reply_, request_, context_.outcome == admission::Outcome::limited);
  }
  if (request_.method != "HEAD") record_.body_bytes = proxy_.reply_.body.size();
  proxy_.send_reply(*client_);
}

void Exchange::finish() {
  if (phase_ == Phase::held) stop_holding();
  deadline_.clear();
  limiter().on_finish(context_, phase_ == Phase::responded, now());
  if (call_.server() != nullptr) record_.server = call_.server()->url;
  recorder().on_finish(record_, peer_, context_, now().steady);
  call_.release();
  client_connection_.give_back();
  if (client_ != nullptr) std::exchange(client_, nullptr)->release();
  request_.clear();
  config_.reset();
  proxy_.recycle(*this);
}

}  // namespace penstock::proxy
