#include "h2/upstream_session.hpp"

#include <algorithm>
#include <cassert>

#include "base/text.hpp"

namespace penstock::h2 {

using Kind = http::Failure::Kind;

constexpr Duration dead_connection_silence = std::chrono::milliseconds(200);

class UpstreamSession::Stream final : public StreamImpl<http::UpstreamStream> {
 public:
  Stream(UpstreamSession& session, http::ResponseListener& response_listener)
      : StreamImpl(session), session_(session) {
    listener = &response_listener;
  }

  void send_head(const http::RequestHead& head) override {
    is_head_request_ = head.method == "HEAD";
    session_.submit_request(*this, head, session_.connection_->tls() != nullptr);
  }

  // If nothing at all has arrived since this request began, the connection may be dead. A PING
  // could tell, but gRPC servers disconnect clients that send them.
  void release() override {
    const bool had_time = session_.loop().now().steady - opened_at_ >= dead_connection_silence;
    if (had_time && session_.last_input_at_ <= opened_at_) session_.close_when_idle();
    release_stream();
  }

  // A server need not answer a reset, and none does.
  http::Cancellation cancel() override { return http::Cancellation::unconfirmed; }

  std::size_t fixed_memory() const override { return stream_memory; }
  std::size_t buffered_memory() const override { return memory(); }

  void on_reply_begin() { reply_started_ = true; }

  void on_head(http::ResponseHead& head, bool ends_stream) {
    if (!head.is_interim()) expect_trailers();
    head.has_body = !ends_stream && !is_head_request_ && head.allows_body();
    // In HTTP/1, no length would mean a body that runs until the connection closes.
    if (ends_stream && !is_head_request_ && head.allows_body()) head.content_length = 0;
    head.drop_forbidden_length();
    if (listener != nullptr) notify(static_cast<http::ResponseListener*>(listener)).on_head(head);
  }

 private:
  Kind failure_kind(CloseCause cause) const override {
    if (reply_started_) return Kind::broken;
    if (cause == CloseCause::refused || !head_was_sent()) return Kind::unprocessed;
    return cause == CloseCause::reset ? Kind::dropped : Kind::unanswered;
  }

  UpstreamSession& session_;
  SteadyTime opened_at_ = session_.loop().now().steady;
  bool is_head_request_ = false;
  bool reply_started_ = false;
};

UpstreamSession::UpstreamSession(net::Loop& loop, std::unique_ptr<net::Connection> connection,
                                 Owner& owner, std::size_t expected_streams)
    : LoopOwned(loop),
      Codec(loop, *connection, Side::client, max_streams),
      connection_(std::move(connection)),
      owner_(&owner),
      deadline_(loop, [this] { on_deadline(); }),
      stream_limit_(expected_streams) {
  connection_->set_handler(*this);
}

bool UpstreamSession::has_room() const {
  // Also false after a GOAWAY in either direction, and when the stream ids have run out.
  return owner_ != nullptr && stream_count() < stream_limit_ &&
         nghttp2_session_check_request_allowed(session()) != 0;
}

http::UpstreamStream& UpstreamSession::open(http::ResponseListener& listener) {
  assert(has_room());
  is_idle_ = false;
  deadline_.clear();
  return *new Stream(*this, listener);
}

void UpstreamSession::close_when_idle() {
  owner_ = nullptr;
  Link<http::UpstreamSession>::unlink();
  flush_soon();
}

// A stream in use is counted with its request.
void UpstreamSession::list_memory_use(std::vector<net::MemoryUse>& uses) {
  for (const StreamBase& stream : released_streams()) {
    if (stream.memory() > 0) uses.push_back({this, 0, 0, stream.memory(), {}, stream.id});
  }
  if (!streams_in_use().empty()) return;
  uses.push_back({this, 0, connection_->fixed_memory() + session_memory,
                  connection_->buffered_memory() + head_.memory()});
}

void UpstreamSession::shed_memory(std::int32_t stream_id) {
  if (stream_id == 0) return on_closed("memory is short");
  if (StreamBase* stream = find_stream(stream_id)) stream->abort();
}

// Responses

std::size_t UpstreamSession::on_input(std::string_view bytes) {
  last_input_at_ = loop().now().steady;
  return feed(bytes);
}

http::Head& UpstreamSession::on_block_begin(const nghttp2_frame& frame) {
  if (StreamBase* stream = find_stream(frame.hd.stream_id))
    static_cast<Stream*>(stream)->on_reply_begin();
  head_.clear();
  return head_;
}

// A response has no pseudo-field but `:status`.
void UpstreamSession::on_pseudo_field(std::string_view /*name*/, std::string_view value) {
  head_.status = parse_number<unsigned>(value).value_or(0);
}

void UpstreamSession::on_head_end(StreamBase& stream, bool ends_stream, bool too_large) {
  if (too_large) return stream.fail(Kind::malformed, http::head_too_large.detail);
  if (head_.status < 100) return stream.fail(Kind::malformed, "the status is not valid");
  head_.fields.remove(http::FieldId::te);
  static_cast<Stream&>(stream).on_head(head_, ends_stream);
}

// The connection

void UpstreamSession::on_control_frame(const nghttp2_frame& frame) {
  if (frame.hd.type == NGHTTP2_GOAWAY) return close_when_idle();
  if (frame.hd.type != NGHTTP2_SETTINGS || owner_ == nullptr) return;
  stream_limit_ = std::clamp<std::size_t>(
      nghttp2_session_get_remote_settings(session(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS), 1,
      max_streams);
  owner_->on_stream_limit(stream_limit_);
  if (has_room()) owner_->on_room(*this);
}

void UpstreamSession::on_stream_closed(std::int32_t /*stream_id*/, bool /*was_in_use*/) {
  if (owner_ != nullptr && stream_count() + 1 == stream_limit_) owner_->on_room(*this);
}

void UpstreamSession::on_flushed(bool sent_data) {
  if (owner_ == nullptr && stream_count() == 0) return on_deadline();
  if (stream_count() == released_count() && (!std::exchange(is_idle_, true) || sent_data)) {
    deadline_.set(default_idle_timeout);
  }
}

void UpstreamSession::on_deadline() {
  if (is_closing_) return on_closed({});
  terminate(NGHTTP2_NO_ERROR, "it was idle");
}

void UpstreamSession::on_finished(std::string_view reason) {
  is_closing_ = true;
  close_when_idle();
  fail_streams(reason);
  connection_->close_when_sent();
  deadline_.set(std::chrono::seconds(1));
}

void UpstreamSession::on_closed(std::string_view reason) {
  close_when_idle();
  fail_streams(reason);
  connection_->close();
  destroy_later();
}

}  // namespace penstock::h2
