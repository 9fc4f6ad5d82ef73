#include "h2/server_session.hpp"

#include "base/text.hpp"

namespace penstock::h2 {
namespace {

using http::FieldId;

// A client that makes us queue this many frames, and reads none, is not read from either.
constexpr std::size_t max_queued_frames = 512;

}  // namespace

class ServerSession::Stream final : public StreamImpl<http::ClientStream> {
 public:
  explicit Stream(ServerSession& session) : StreamImpl(session), session_(session) {}

  void send_head(const http::ResponseHead& head) override {
    session_.submit_response(*this, head, head.has_body && !is_head_request);
  }
  const http::Peer& peer() const override { return session_.client(); }
  void listen(http::StreamListener& new_listener) override { listener = &new_listener; }
  void set_caller(std::uint64_t new_caller) override { caller = new_caller; }
  bool is_only_stream() const override {
    return session_.stream_count() == session_.released_count() + 1;
  }

  bool is_head_request = false;
  std::optional<std::uint64_t> caller;

 private:
  ServerSession& session_;
};

ServerSession::ServerSession(net::ClientSession* predecessor, http::RequestHandler& handler)
    : ClientSession(predecessor),
      Codec(loop(), connection(), Side::server, max_streams),
      handler_(handler) {
  if (client_connections().is_draining()) on_drain();
}

std::size_t ServerSession::receive(std::string_view bytes) {
  last_earlier_stream_ = nghttp2_session_get_last_proc_stream_id(session());
  is_receiving_ = true;
  const std::size_t used = feed(bytes);
  is_receiving_ = false;
  return used;
}

// Requests

void ServerSession::on_frame_begin(const nghttp2_frame_hd& frame) {
  const bool is_block = frame.type == NGHTTP2_HEADERS;
  if ((!is_block && frame.type != NGHTTP2_DATA) || frame.stream_id % 2 == 0) return;
  if (is_block && stream_ids_.opens_stream(frame.stream_id)) return;
  const bool is_open = find_stream(frame.stream_id) != nullptr;
  // nghttp2 may have just refused the stream, and not yet sent its reset.
  const bool may_be_refused =
      refuses_new_streams_ || nghttp2_session_get_outbound_queue_size(session()) > 0;
  const StreamIdTracker::State state =
      is_open ? StreamIdTracker::State::ok : stream_ids_.classify(frame.stream_id);
  if (state == StreamIdTracker::State::never_opened) {
    nghttp2_session_terminate_session(session(), NGHTTP2_PROTOCOL_ERROR);
  } else if (state == StreamIdTracker::State::closed && !may_be_refused) {
    nghttp2_session_terminate_session(session(), NGHTTP2_STREAM_CLOSED);
  }
}

http::Head& ServerSession::on_block_begin(const nghttp2_frame& frame) {
  if (frame.headers.cat == NGHTTP2_HCAT_REQUEST) {
    auto* stream = new Stream(*this);
    stream->id = stream_awaiting_head_ = frame.hd.stream_id;
    nghttp2_session_set_stream_user_data(session(), stream->id, static_cast<StreamBase*>(stream));
    if (activity_ == Activity::idle) expect_head();
  }
  head_.clear();
  authority_ = {};
  return head_;
}

void ServerSession::on_pseudo_field(std::string_view name, std::string_view value) {
  if (name == ":method") head_.method = head_.arena.copy(value);
  if (name == ":path") head_.target = head_.arena.copy(value);
  if (name == ":authority") authority_ = head_.arena.copy(value);
}

void ServerSession::on_head_end(StreamBase& base, bool ends_stream, bool too_large) {
  auto& stream = static_cast<Stream&>(base);
  stream.expect_trailers();
  stream_awaiting_head_ = 0;
  stream.is_head_request = head_.method == "HEAD";
  activity_ = Activity::serving;
  become_busy();
  const bool may_be_costly = head_.may_be_costly(block_size());
  if (const auto error = too_large ? http::head_too_large : complete_head(ends_stream)) {
    handler_.on_bad_request(stream, error->status, error->detail);
  } else {
    handler_.on_request(stream, head_);
  }
  // HPACK lets a few bytes stand for a large head, and one read for many such.
  if (may_be_costly && loop().is_turn_over()) yield();
}

// Converts the head to the version-independent form.
std::optional<http::ParseError> ServerSession::complete_head(bool ends_stream) {
  head_.version = "2";
  head_.has_body = !ends_stream && head_.content_length != 0;
  // HTTP/1 servers expect a length with these, even when it is 0.
  if (ends_stream && head_.method.starts_with('P')) head_.content_length = 0;
  head_.accepts_trailers = head_.fields.has(FieldId::te);
  head_.fields.remove(FieldId::te);
  head_.join_fields(FieldId::cookie, "; ");
  if (!head_.fields.has(FieldId::host)) {
    head_.fields.add({"host", authority_, FieldId::host});
  } else if (!authority_.empty() && !equals_ignoring_case(authority_, head_.host())) {
    return http::ParseError{400, "Host and :authority differ"};
  }
  return http::check_request(head_);
}

// A stream that is reset at once never counts towards `max_streams`, so nothing else bounds how
// many one read can bring. A later cancellation is no cheaper than a request that runs to its end.
void ServerSession::on_stream_closed(std::int32_t stream_id, bool was_in_use) {
  const bool is_new = last_earlier_stream_ && stream_id > *last_earlier_stream_;
  const bool was_reset_at_once = is_new && (is_receiving_ || was_in_use);
  resets_left_ = was_reset_at_once ? resets_left_ - 1 : std::min(resets_left_ + 1, max_resets);
  if (resets_left_ < 0) refuse_new_streams(NGHTTP2_ENHANCE_YOUR_CALM);
}

// Memory

// A stream whose reply is not being read can go without its connection.
void ServerSession::list_memory_use(std::vector<net::MemoryUse>& uses) {
  net::MemoryUse own = memory_use();
  own.fixed += session_memory + stream_count() * stream_memory;
  own.buffered += head_.memory() + queued_heads_memory();
  uses.push_back(own);
  for (const auto* streams : {&streams_in_use(), &released_streams()}) {
    for (const StreamBase& stream : *streams) {
      if (stream.memory() == 0) continue;
      const std::uint64_t caller = static_cast<const Stream&>(stream).caller.value_or(own.caller);
      uses.push_back({this, caller, 0, stream.memory(), own.since, stream.id});
    }
  }
}

void ServerSession::shed_memory(std::int32_t stream_id) {
  if (stream_id == 0) return ClientSession::shed_memory(stream_id);
  if (StreamBase* stream = find_stream(stream_id)) stream->abort();
}

// The connection

void ServerSession::on_flushed(bool sent_data) {
  last_earlier_stream_.reset();
  const bool backlogged = nghttp2_session_get_outbound_queue_size(session()) > max_queued_frames;
  backlogged ? connection().pause(http::PauseReason::frame_backlog)
             : connection().resume(http::PauseReason::frame_backlog);
  // A stream whose head is still arriving has no exchange, and so no deadline of its own.
  const bool awaits_head =
      stream_awaiting_head_ != 0 && find_stream(stream_awaiting_head_) != nullptr;
  const bool has_exchanges = stream_count() > released_count() + (awaits_head ? 1 : 0);
  if (activity_ == Activity::idle || !has_settings_ || has_exchanges) return;
  if (released_count() == 0) {
    activity_ = Activity::idle;
    become_idle(awaits_head ? client_connections().timeouts().request_head
                            : client_connections().timeouts().idle);
  } else if (sent_data || activity_ != Activity::sending_rest) {
    // No exchange is left to notice a client that takes no more.
    activity_ = Activity::sending_rest;
    become_busy(client_connections().timeouts().stall);
  }
}

// RFC 9113, section 6.8: first a GOAWAY that refuses no stream, and the real one a round trip
// later, so that no request in flight is lost.
void ServerSession::on_drain() {
  nghttp2_submit_shutdown_notice(session());
  send_frames();
  nghttp2_submit_ping(session(), NGHTTP2_FLAG_NONE, nullptr);
  flush_soon();
}

void ServerSession::on_control_frame(const nghttp2_frame& frame) {
  if (frame.hd.type == NGHTTP2_SETTINGS) has_settings_ = true;
  const bool is_ping_ack =
      frame.hd.type == NGHTTP2_PING && (frame.hd.flags & NGHTTP2_FLAG_ACK) != 0;
  if (is_ping_ack && client_connections().is_draining()) refuse_new_streams(NGHTTP2_NO_ERROR);
}

void ServerSession::refuse_new_streams(std::uint32_t error) {
  if (std::exchange(refuses_new_streams_, true)) return;
  nghttp2_submit_goaway(session(), NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session()), error, nullptr, 0);
}

void ServerSession::on_finished(std::string_view reason) {
  fail_streams(reason);
  close_after_output(CloseMode::linger);
}

}  // namespace penstock::h2
