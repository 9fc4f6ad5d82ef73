#include "h1/upstream_session.hpp"

#include <cassert>

#include "base/text.hpp"
#include "h1/writer.hpp"

namespace penstock::h1 {

using Kind = http::Failure::Kind;

UpstreamSession::UpstreamSession(net::Loop& loop, std::unique_ptr<net::Connection> connection,
                                 Owner& owner, http::ResponseHead& scratch)
    : LoopOwned(loop),
      connection_(std::move(connection)),
      owner_(&owner),
      scratch_(scratch),
      idle_deadline_(loop, [this] { close(); }) {
  connection_->set_handler(*this);
  idle_deadline_.set(idle_timeout_);
}

http::UpstreamStream& UpstreamSession::open(http::ResponseListener& listener) {
  assert(has_room());
  listener_ = &listener;
  reading_ = ReadState::head;
  request_ended_ = reply_started_ = keep_alive_ = false;
  sent_before_request_ = connection_->bytes_sent();
  idle_deadline_.clear();
  return *this;
}

void UpstreamSession::close_when_idle() {
  owner_ = nullptr;
  Link<http::UpstreamSession>::unlink();
  if (reading_ == ReadState::idle) close();
}

// While it carries a request, its memory is that request's.
void UpstreamSession::list_memory_use(std::vector<net::MemoryUse>& uses) {
  if (listener_ == nullptr) uses.push_back({this, 0, fixed_memory(), buffered_memory()});
}

// Writing requests

void UpstreamSession::send_head(const http::RequestHead& head) {
  is_head_request_ = head.method == "HEAD";
  asked_to_upgrade_ = !head.upgrade.empty();
  request_framing_ = head.has_body && !head.content_length ? Framing::chunked : Framing::length;
  write_request_head(*connection_, head, request_framing_);
}

// A server that watches for hang-ups takes a half-close for one. Any other goes on, and answers.
http::Cancellation UpstreamSession::cancel() {
  const NoCallbacks check;
  if (!has_sent_any()) return http::Cancellation::not_sent;
  close_when_idle();
  connection_->end_output();
  connection_->resume_all();
  return http::Cancellation::pending;
}

void UpstreamSession::send_data(std::string_view data) {
  const NoCallbacks check;
  assert(listener_ != nullptr && !request_ended_);
  write_data(*connection_, request_framing_, data);
}

void UpstreamSession::send_end(const http::Fields& trailers) {
  const NoCallbacks check;
  assert(listener_ != nullptr && !request_ended_);
  request_ended_ = true;
  write_end(*connection_, request_framing_, trailers);
  if (request_framing_ == Framing::until_close) connection_->end_output();
}

void UpstreamSession::on_drained() {
  if (listener_ != nullptr) notify(listener_).on_drained();
}

void UpstreamSession::release() {
  const NoCallbacks check;
  listener_ = nullptr;
  if (reading_ != ReadState::done || !request_ended_) return close();
  if (connection_->has_unsent_output()) {
    // The end of an upload, or of a tunnel, outlasts the reply.
    Link<http::UpstreamSession>::unlink();
    idle_deadline_.set(default_idle_timeout);
    return connection_->close_when_sent();
  }
  if (!keep_alive_ || owner_ == nullptr) return close();
  reading_ = ReadState::idle;
  idle_deadline_.set(idle_timeout_);
  connection_->resume_all();
  owner_->on_room(*this);
}

// Reading responses

std::size_t UpstreamSession::on_input(std::string_view bytes) {
  std::size_t used = 0;
  while (used < bytes.size() && (reading_ == ReadState::head || reading_ == ReadState::body)) {
    reply_started_ = true;
    const std::string_view rest = bytes.substr(used);
    const std::size_t step = reading_ == ReadState::head ? read_head(rest) : read_body(rest);
    if (step == 0) return used;
    used += step;
  }
  if (used < bytes.size()) {
    // Surplus bytes would be taken for the reply to somebody else's request.
    keep_alive_ = false;
    if (reading_ == ReadState::idle) close();
  }
  return bytes.size();
}

std::size_t UpstreamSession::read_head(std::string_view bytes) {
  const auto size = finder_.find(bytes);
  if (size == 0UZ) return 0;
  scratch_.clear();
  const auto info = size.and_then([&](std::size_t end) {
    return parse_response(bytes.substr(0, end), is_head_request_, scratch_);
  });
  if (!info) {
    fail(Kind::malformed, info.error().detail);
  } else if (scratch_.status != 101) {
    scratch_.upgrade = {};
    scratch_.is_interim() ? notify(listener_).on_head(scratch_) : begin_response(*info);
  } else if (asked_to_upgrade_ && equals_ignoring_case(scratch_.upgrade, "websocket")) {
    request_framing_ = Framing::until_close;
    request_ended_ = false;
    scratch_.has_body = true;
    begin_response({.framing = Framing::until_close});
  } else {
    fail(Kind::malformed, "it switched to a protocol that was not asked for");
  }
  return info ? *size : bytes.size();
}

void UpstreamSession::begin_response(const ConnectionInfo& info) {
  keep_alive_ = info.keep_alive;
  // Closing first avoids the race in which the server closes as a request goes out.
  if (info.idle_timeout) {
    idle_timeout_ = std::min(default_idle_timeout, *info.idle_timeout * 3 / 4);
  }
  body_.start(info.framing, scratch_.has_body ? scratch_.content_length.value_or(0) : 0);
  reading_ = ReadState::body;
  notify(listener_).on_head(scratch_);
  if (reading_ == ReadState::body && body_.is_done()) end_response();
}

std::size_t UpstreamSession::read_body(std::string_view bytes) {
  const BodyReader::Piece piece = body_.read(bytes);
  if (piece.error) {
    fail(Kind::malformed, piece.error->detail);
    return bytes.size();
  }
  if (!piece.data.empty()) notify(listener_).on_data(piece.data);
  if (reading_ == ReadState::body && body_.is_done()) end_response();
  return piece.used;
}

void UpstreamSession::end_response() {
  reading_ = ReadState::done;
  notify(listener_).on_end(body_.trailers());
}

void UpstreamSession::on_input_end() {
  keep_alive_ = false;
  const bool ends_body = reading_ == ReadState::body && body_.framing() == Framing::until_close;
  const bool is_tunnel = request_framing_ == Framing::until_close;
  if (ends_body && (connection_->ended_cleanly() || is_tunnel)) return end_response();
  on_closed("it closed the connection");
}

void UpstreamSession::on_closed(std::string_view reason) {
  if (reply_started_) return fail(Kind::broken, reason);
  fail(has_sent_any() ? Kind::unanswered : Kind::unprocessed, reason);
}

void UpstreamSession::fail(Kind kind, std::string_view reason) {
  close();
  if (listener_ != nullptr)
    notify(std::exchange(listener_, nullptr)).on_failure({kind, std::string(reason)});
}

void UpstreamSession::close() {
  reading_ = ReadState::closed;
  Link<http::UpstreamSession>::unlink();
  idle_deadline_.clear();
  connection_->close();
  destroy_later();
}

}  // namespace penstock::h1
