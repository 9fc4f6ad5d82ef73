#include "h1/server_session.hpp"

#include <cassert>

#include "h1/writer.hpp"

namespace penstock::h1 {

using Kind = http::Failure::Kind;

namespace {

// Up to this much of an unwanted body is read and discarded, to keep the connection open.
constexpr std::uint64_t max_discarded = 256 * 1024;

// TCP does not tell a client that has only stopped sending from one that has left. The first
// kind does it as soon as its request is out; so an end that comes later than this is a hang-up.
constexpr Duration half_close_window = std::chrono::seconds(1);

}  // namespace

ServerSession::ServerSession(net::ClientSession* predecessor, http::RequestHandler& handler,
                             http::RequestHead& scratch)
    : ClientSession(predecessor), handler_(handler), scratch_(scratch) {}

// Reading requests

std::size_t ServerSession::receive(std::string_view bytes) {
  std::size_t used = 0;
  while (used < bytes.size() && !is_closing()) {
    const std::string_view rest = bytes.substr(used);
    // Some clients send an empty line after a body.
    if (reading_ != ReadState::body && rest.starts_with("\r\n")) {
      used += 2;
      continue;
    }
    const bool may_start_request = reading_ == ReadState::head && !connection().congested();
    if (reading_ != ReadState::body && !may_start_request) {
      has_pipelined_ = true;
      connection().pause(http::PauseReason::pipelining);
      break;
    }
    const std::size_t step = may_start_request ? read_head(rest) : read_body(rest);
    if (step == 0) break;
    used += step;
    if (may_yield_ && used < bytes.size() && loop().is_turn_over()) {
      connection().yield();
      break;
    }
  }
  return used;
}

std::size_t ServerSession::read_head(std::string_view bytes) {
  if (bytes == "\r") return 0;
  const bool had_begun = finder_.has_begun();
  const auto size = finder_.find(bytes);
  if (size == 0UZ) {
    if (!had_begun) expect_head();
    return 0;
  }
  scratch_.clear();
  is_head_request_ = bytes.starts_with("HEAD ");
  const auto info =
      size.and_then([&](std::size_t end) { return parse_request(bytes.substr(0, end), scratch_); });
  if (!info) {
    refuse(info.error());
    return bytes.size();
  }
  has_pipelined_ = info->framing == Framing::length &&
                   bytes.size() > *size + scratch_.content_length.value_or(0);
  may_yield_ = scratch_.may_be_costly(*size);
  begin_request(*info);
  return *size;
}

void ServerSession::begin_request(const ConnectionInfo& info) {
  become_busy();
  is_http10_ = info.is_http10;
  keep_alive_ = info.keep_alive;
  awaits_continue_ = scratch_.fields.has(http::FieldId::expect);
  body_.start(info.framing, scratch_.content_length.value_or(0));
  reading_ = ReadState::body;
  writing_ = WriteState::head;
  handler_.on_request(*this, scratch_);
  if (reading_ == ReadState::body && body_.is_done()) end_request();
}

void ServerSession::refuse(const http::ParseError& error) {
  become_busy();
  reading_ = ReadState::abandoned;
  writing_ = WriteState::head;
  handler_.on_bad_request(*this, error.status, error.detail);
}

std::size_t ServerSession::read_body(std::string_view bytes) {
  awaits_continue_ = false;
  const BodyReader::Piece piece = body_.read(bytes);
  if (piece.error) {
    abandon_request(Kind::malformed, piece.error->detail);
    return bytes.size();
  }
  if (listener_ != nullptr && !piece.data.empty()) notify(listener_).on_data(piece.data);
  if (reading_ == ReadState::body && body_.is_done()) end_request();
  return piece.used;
}

void ServerSession::end_request() {
  request_ended_ = loop().now().steady;
  if (writing_ == WriteState::nothing) return await_next_request();
  reading_ = ReadState::nothing;
  // Back-pressure on the body must not keep a hang-up from being seen.
  connection().resume_all();
  if (listener_ != nullptr) notify(listener_).on_end(body_.trailers());
}

void ServerSession::await_next_request() {
  reading_ = ReadState::head;
  become_idle(client_connections().timeouts().idle);
}

void ServerSession::abandon_request(Kind kind, std::string_view reason) {
  reading_ = ReadState::abandoned;
  if (listener_ == nullptr) return close_after_output(CloseMode::linger);
  notify(std::exchange(listener_, nullptr)).on_failure({kind, std::string(reason)});
  assert(writing_ == WriteState::nothing);  // The listener has released the stream.
}

void ServerSession::on_client_finished_sending() {
  if (is_tunnel_) return end_request();
  const bool half_closed =
      reading_ == ReadState::nothing && loop().now().steady - request_ended_ < half_close_window;
  half_closed ? on_input_end_ahead() : abandon_request(Kind::broken, "the client hung up");
}

void ServerSession::on_input_end_ahead() {
  if (listener_ != nullptr) notify(listener_).on_half_close();
}

void ServerSession::on_timeout() {
  if (!finder_.has_begun()) return close_after_output(CloseMode::close);
  is_head_request_ = false;
  refuse({408, "the request's head did not arrive in time"});
}

void ServerSession::on_disconnected(std::string_view reason) {
  abandon_request(Kind::broken, reason);
}

void ServerSession::on_drained() {
  if (listener_ != nullptr) return notify(listener_).on_drained();
  connection().resume(http::PauseReason::pipelining);
}

void ServerSession::list_memory_use(std::vector<net::MemoryUse>& uses) {
  net::MemoryUse& own = uses.emplace_back(memory_use());
  own.buffered += body_.memory();
  const bool is_in_use = reading_ != ReadState::head || connection().has_unsent_output();
  if (caller_ != 0 && is_in_use) own.caller = caller_;
}

// Writing replies

void ServerSession::send_head(const http::ResponseHead& head) {
  const NoCallbacks check;
  assert(writing_ == WriteState::head);
  if (head.status == 101) return open_tunnel(head);
  if (head.is_interim()) {
    if (head.status == 100) awaits_continue_ = false;
    if (!is_http10_) write_response_head(connection(), head, Framing::length, {});
    return;
  }
  writing_ = WriteState::body;
  reply_framing_ = Framing::length;
  if (head.has_body && !is_head_request_ && !head.content_length) {
    reply_framing_ = is_http10_ ? Framing::until_close : Framing::chunked;
  }
  const bool has_stalled = head.status == 408;
  const bool is_input_unusable =
      reading_ == ReadState::abandoned ||
      (reading_ == ReadState::body && (has_stalled || !can_skip_rest_of_body()));
  if (is_input_unusable || reply_framing_ == Framing::until_close ||
      client_connections().is_draining()) {
    keep_alive_ = false;
  }
  const std::string_view stay = is_http10_ ? "keep-alive" : "";
  write_response_head(connection(), head, reply_framing_, keep_alive_ ? stay : "close");
}

// A client that awaits 100 Continue may or may not send its body after a final reply.
bool ServerSession::can_skip_rest_of_body() const {
  const auto remaining = body_.remaining();
  return remaining == 0 || (remaining && *remaining <= max_discarded && !awaits_continue_);
}

void ServerSession::open_tunnel(const http::ResponseHead& head) {
  is_tunnel_ = true;
  keep_alive_ = false;
  reply_framing_ = Framing::until_close;
  writing_ = WriteState::body;
  write_response_head(connection(), head, reply_framing_, {});
  body_.start(Framing::until_close, 0);
  reading_ = ReadState::body;
  // What looked like a pipelined request is the start of the tunnel's data.
  connection().resume(http::PauseReason::pipelining);
  if (client_finished_sending()) connection().report_input_end_again();
}

void ServerSession::send_data(std::string_view data) {
  const NoCallbacks check;
  assert(writing_ == WriteState::body);
  if (!is_head_request_) write_data(connection(), reply_framing_, data);
}

void ServerSession::send_end(const http::Fields& trailers) {
  const NoCallbacks check;
  assert(writing_ == WriteState::body);
  writing_ = WriteState::done;
  write_end(connection(), reply_framing_, trailers);
  // The exchange may go on, for the sake of the client's direction.
  if (reply_framing_ == Framing::until_close) connection().end_output();
}

void ServerSession::release() {
  const NoCallbacks check;
  assert(writing_ != WriteState::nothing);
  listener_ = nullptr;
  const WriteState reached = std::exchange(writing_, WriteState::nothing);
  if (is_closing()) return;
  if (reached == WriteState::body && reply_framing_ == Framing::until_close) {
    return close_after_output(CloseMode::reset);
  }
  const bool has_unread_body = reading_ == ReadState::body && !body_.is_done();
  if (reached != WriteState::done || !keep_alive_ || client_finished_sending() ||
      reading_ == ReadState::abandoned) {
    const bool may_send_more = has_unread_body || has_pipelined_ ||
                               reading_ == ReadState::abandoned ||
                               client_connections().is_draining();
    return close_after_output(may_send_more ? CloseMode::linger : CloseMode::close);
  }
  connection().resume_all();
  if (!has_unread_body) return await_next_request();
  become_idle(client_connections().timeouts().request_head);
}

}  // namespace penstock::h1
