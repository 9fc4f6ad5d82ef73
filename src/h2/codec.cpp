#include "h2/codec.hpp"

#include <array>
#include <cassert>
#include <functional>
#include <new>

#include "base/log.hpp"
#include "base/text.hpp"
#include "h2/memory.hpp"

namespace penstock::h2 {
namespace {

using http::FieldId;

// Replenished as soon as it is used, so that only a stream's own window ever blocks a peer.
constexpr std::int32_t connection_window = 16 * 1024 * 1024;
constexpr Duration reset_delay_after_reply = std::chrono::seconds(2);
constexpr Duration min_small_window_time = std::chrono::seconds(1);
// What RFC 9113 adds to each field's size.
constexpr std::size_t field_overhead = 32;
constexpr std::size_t max_block_size = http::max_head_size + http::max_field_count * field_overhead;
// A block that is too large is still decoded, to refuse only its stream; but not without end.
constexpr std::size_t max_decoded_block_size = 16 * max_block_size;

constexpr std::uint64_t unlimited = 1ULL << 40;

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

std::string_view as_text(nghttp2_rcbuf* buffer) {
  const nghttp2_vec bytes = nghttp2_rcbuf_get_buf(buffer);
  return as_text(bytes.base, bytes.len);
}

std::uint8_t* as_bytes(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

}  // namespace

// nghttp2's C callbacks, which forward to the codec.
struct Codec::Callbacks {
  static Codec& of(void* codec) { return *static_cast<Codec*>(codec); }

  template <auto method, class Frame>
  static int forward(nghttp2_session*, const Frame* frame, void* codec) {
    (of(codec).*method)(*frame);
    return 0;
  }

  static int on_begin_headers(nghttp2_session*, const nghttp2_frame* frame, void* codec) {
    of(codec).block_ = &of(codec).on_block_begin(*frame);
    of(codec).block_size_ = 0;
    of(codec).field_cache_.begin_block();
    of(codec).validator_ = RequestValidator(frame->headers.cat != NGHTTP2_HCAT_REQUEST);
    return 0;
  }

  static int on_header(nghttp2_session*, const nghttp2_frame* frame, nghttp2_rcbuf* name,
                       nghttp2_rcbuf* value, std::uint8_t /*flags*/, void* codec) {
    of(codec).on_field(name, value);
    if (of(codec).block_size_ > max_decoded_block_size) return NGHTTP2_ERR_CALLBACK_FAILURE;
    // It pauses at a request's first field: after the last, no input may be left to resume with.
    const bool yields = of(codec).is_yielding_ && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    return yields ? NGHTTP2_ERR_PAUSE : 0;
  }

  static int on_data_chunk_recv(nghttp2_session* session, std::uint8_t /*flags*/,
                                std::int32_t stream_id, const std::uint8_t* data, std::size_t size,
                                void* codec) {
    nghttp2_session_consume_connection(session, size);
    if (StreamBase* stream = of(codec).find_stream(stream_id)) stream->on_data(as_text(data, size));
    return 0;
  }

  static int on_frame_send(nghttp2_session*, const nghttp2_frame* frame, void* codec) {
    if (frame->hd.type == NGHTTP2_RST_STREAM) of(codec).on_reset_sent(frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR) {
      of(codec).goaway_error_ = nghttp2_http2_strerror(frame->goaway.error_code);
    }
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    if (StreamBase* stream = of(codec).find_stream(frame->hd.stream_id))
      stream->head_was_sent_ = true;
    return 0;
  }

  static int on_frame_not_send(nghttp2_session*, const nghttp2_frame* frame, int /*error*/,
                               void* codec) {
    if (frame->hd.type == NGHTTP2_HEADERS) of(codec).heads_.drop(frame->hd.stream_id);
    return 0;
  }

  static int on_stream_close(nghttp2_session*, std::int32_t stream_id, std::uint32_t error,
                             void* codec) {
    if (StreamBase* stream = of(codec).find_stream(stream_id)) {
      const bool was_in_use = !stream->released_;
      stream->on_close(error);
      delete stream;
      of(codec).on_stream_closed(stream_id, was_in_use);
    }
    return 0;
  }

  // Only returns the size; write_data() then copies straight from the stream's buffer.
  static ssize_t measure_data(nghttp2_session*, std::int32_t /*stream_id*/, std::uint8_t* /*into*/,
                              std::size_t max_size, std::uint32_t* flags,
                              nghttp2_data_source* source, void* codec) {
    StreamBase& stream = *static_cast<StreamBase*>(source->ptr);
    const std::size_t size = std::min(max_size, stream.output_.size());
    const bool is_last = stream.end_queued_ && size == stream.output_.size();
    if (size == 0 && !is_last) {
      stream.is_deferred_ = true;
      return NGHTTP2_ERR_DEFERRED;
    }
    if (size > 0) *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (is_last) *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (is_last && stream.trailers_) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      of(codec).submit_trailers(stream);
    }
    return static_cast<ssize_t>(size);
  }

  static int write_data(nghttp2_session*, nghttp2_frame*, const std::uint8_t* header,
                        std::size_t size, nghttp2_data_source* source, void* codec) {
    StreamBase& stream = *static_cast<StreamBase*>(source->ptr);
    net::Connection& connection = of(codec).connection_;
    char* const at = connection.extend(frame_header_size + size);
    copy_text(copy_text(at, as_text(header, frame_header_size)),
              stream.output_.view().substr(0, size));
    stream.output_.consume(size);
    of(codec).sent_data_ = true;
    if (stream.output_.empty() && std::exchange(stream.notify_drained_, false) &&
        stream.listener != nullptr) {
      notify(stream.listener).on_drained();
    }
    return connection.congested() ? NGHTTP2_ERR_PAUSE : 0;
  }

  static nghttp2_session* open_session(Codec* codec, Side side) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    nghttp2_session* session = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
      nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks,
                                                            forward<&Codec::on_frame_begin>);
      nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
      nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data_chunk_recv);
      nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, forward<&Codec::on_frame>);
      nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_send);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_send);
      nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
      nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
      nghttp2_option_set_no_auto_window_update(options, 1);
      nghttp2_option_set_no_http_messaging(options, side == Side::server ? 1 : 0);
      nghttp2_option_set_no_closed_streams(options, 1);
      nghttp2_option_set_max_send_header_block_length(options, 2 * max_block_size);
      // nghttp2's bound on resets counts ordinary cancellations too. ServerSession has its own.
      nghttp2_option_set_stream_reset_rate_limit(options, unlimited, unlimited);
      const auto make =
          side == Side::server ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
      make(&session, callbacks, codec, options, recycling_allocator());
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (session == nullptr) throw std::bad_alloc();
    return session;
  }
};

Codec::Codec(net::Loop& loop, net::Connection& connection, Side side, std::uint32_t max_streams)
    : loop_(loop), connection_(connection), side_(side) {
  session_.reset(Callbacks::open_session(this, side));
  const std::array<nghttp2_settings_entry, 4> settings{{
      side == Side::server
          ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams}
          : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, max_block_size},
      {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
  }};
  nghttp2_submit_settings(session(), NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session(), NGHTTP2_FLAG_NONE, 0, connection_window);
  flush_soon();
}

Codec::~Codec() {
  released_.splice(released_.end(), in_use_);
  released_.clear_and_dispose(std::default_delete<StreamBase>());
}

// Receiving

// Each paused stream can still receive a whole window, so windows shrink when memory is short.
void Codec::fit_windows_to_memory() {
  const bool is_short = loop_.is_short_of_memory();
  if (is_short == has_small_windows_) return;
  if (!is_short && loop_.now().steady - windows_changed_at_ < min_small_window_time) return;
  has_small_windows_ = is_short;
  windows_changed_at_ = loop_.now().steady;
  const nghttp2_settings_entry window{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
                                      is_short ? stream_window / 16U : stream_window};
  nghttp2_submit_settings(session(), NGHTTP2_FLAG_NONE, &window, 1);
}

std::size_t Codec::feed(std::string_view bytes) {
  if (finished_) return bytes.size();
  // Deferred before parsing, so that the replies do not schedule another turn of the loop.
  loop_.defer(flush_);
  fit_windows_to_memory();
  is_yielding_ = false;
  const ssize_t result = nghttp2_session_mem_recv(session(), as_bytes(bytes), bytes.size());
  if (result >= 0) {
    if (std::cmp_less(result, bytes.size())) connection_.yield();
    return result;
  }
  // After these, nghttp2 has queued no GOAWAY of its own.
  const bool is_flood = result != NGHTTP2_ERR_BAD_CLIENT_MAGIC;
  terminate(is_flood ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_PROTOCOL_ERROR,
            nghttp2_strerror(static_cast<int>(result)));
  return bytes.size();
}

// nghttp2 has checked a response's fields. A request is validated when its block has ended.
void Codec::on_field(nghttp2_rcbuf* name_buffer, nghttp2_rcbuf* value_buffer) {
  const std::string_view name = as_text(name_buffer);
  const std::string_view value = as_text(value_buffer);
  block_size_ += name.size() + value.size() + field_overhead;
  const bool fits = block_size_ <= max_block_size;
  if (name.starts_with(':')) {
    if (is_server()) validator_.check_pseudo_field(name, value);
    if (fits) on_pseudo_field(name, value);
    return;
  }
  const std::optional<FieldId> known = field_cache_.find_next(name_buffer, value_buffer);
  const FieldId id = known ? *known : http::identify(name);
  if (is_server()) {
    const http::Field field{name, value, id};
    if (!known && validator_.check_syntax(field))
      field_cache_.store(name_buffer, value_buffer, field);
    validator_.check_field(field);
  }
  if (!fits) return;
  if (id == FieldId::content_length) {
    block_->content_length = parse_number<std::uint64_t>(value);
  } else if (id != FieldId::hop_by_hop) {
    const std::string_view both = block_->arena.join(name, value);
    block_->fields.add({both.substr(0, name.size()), both.substr(name.size()), id});
  }
}

void Codec::on_frame(const nghttp2_frame& frame) {
  const bool is_block = frame.hd.type == NGHTTP2_HEADERS;
  if (!is_block && frame.hd.type != NGHTTP2_DATA) return on_control_frame(frame);
  const bool ends_stream = (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  StreamBase* stream = is_block || ends_stream ? find_stream(frame.hd.stream_id) : nullptr;
  if (stream == nullptr || stream->is_malformed_) return;
  if (!is_block) return stream->on_end({});
  if (is_server() && !validator_.is_valid(ends_stream)) return stream->reject_as_malformed();

  const std::size_t count = block_->fields.size();
  const bool too_large = count > http::max_field_count || block_size_ > max_block_size ||
                         block_size_ - count * field_overhead > http::max_head_size;
  if (!stream->has_head_) {
    if (is_server()) stream->body_left_ = block_->content_length;
    on_head_end(*stream, ends_stream, too_large);
    if (ends_stream) stream->on_end({});
  } else if (too_large) {
    stream->fail(http::Failure::Kind::malformed, "the trailers are too large");
  } else {
    block_->fields.remove_if(std::not_fn(http::may_be_trailer));
    stream->on_end(block_->fields);
  }
}

void Codec::terminate(std::uint32_t error, std::string_view reason) {
  nghttp2_session_terminate_session(session(), error);
  send_frames();
  on_finished(reason);
}

void Codec::fail_streams(std::string_view reason) {
  finished_ = true;
  while (!in_use_.empty()) {
    StreamBase& stream = in_use_.front();
    stream.closed_ = true;
    stream.unlink();
    released_.push_back(stream);
    stream.fail(stream.failure_kind(StreamBase::CloseCause::connection), reason);
  }
}

// Sending

// Replaces what was staged. nghttp2 copies the fields, and lowers the case of their names.
void Codec::stage(std::initializer_list<ExtraField> first, const http::Head& head,
                  std::initializer_list<ExtraField> last) {
  staged_.resize(first.size() + head.fields.size() + last.size());
  auto next = staged_.begin();
  const auto put = [&](std::string_view name, std::string_view value, bool name_is_ready) {
    const std::uint8_t flags = name_is_ready ? NGHTTP2_NV_FLAG_NO_COPY_NAME : NGHTTP2_NV_FLAG_NONE;
    *next++ = {as_bytes(name), as_bytes(value), name.size(), value.size(), flags};
  };
  for (const ExtraField& field : first) put(field.name, field.value, true);
  for (const http::Field& field : head.fields) {
    if (field.id == FieldId::host) continue;
    const std::string_view known = http::known_name(field.name);
    put(known.empty() ? field.name : known, field.value, !known.empty());
  }
  for (const ExtraField& field : last) {
    if (field.is_present) put(field.name, field.value, true);
  }
  staged_.erase(next, staged_.end());
}

void Codec::submit_request(StreamBase& stream, const http::RequestHead& head, bool secure) {
  const Digits length(head.content_length.value_or(0));
  stage({{":method", head.method},
         {":scheme", secure ? "https" : "http"},
         {":authority", head.host()},
         {":path", head.target}},
        head,
        {{"content-length", length.view(), head.content_length.has_value()},
         {"te", "trailers", head.accepts_trailers}});
  const nghttp2_data_provider body{{.ptr = &stream}, Callbacks::measure_data};
  stream.end_queued_ = !head.has_body;
  flush_soon();
  stream.id = nghttp2_submit_request(session(), nullptr, staged_.data(), staged_.size(),
                                     head.has_body ? &body : nullptr, &stream);
}

void Codec::submit_response(StreamBase& stream, const http::ResponseHead& head, bool has_body) {
  const NoCallbacks check;
  assert(!stream.released_);
  if (stream.closed_) return;
  flush_soon();
  int error = 0;
  if (head.is_interim()) {
    error = nghttp2_submit_headers(session(), NGHTTP2_FLAG_NONE, stream.id, nullptr, nullptr, 0,
                                   nullptr);
  } else {
    const nghttp2_data_provider body{{.ptr = &stream}, Callbacks::measure_data};
    stream.end_queued_ = !has_body;
    error = nghttp2_submit_response(session(), stream.id, nullptr, 0, has_body ? &body : nullptr);
  }
  if (error == 0) heads_.push(stream.id, head.status, head);
}

void Codec::submit_trailers(StreamBase& stream) {
  if (!is_server()) {
    stage({}, *stream.trailers_, {});
    nghttp2_submit_trailer(session(), stream.id, staged_.data(), staged_.size());
  } else if (nghttp2_submit_trailer(session(), stream.id, nullptr, 0) == 0) {
    heads_.push(stream.id, std::nullopt, *stream.trailers_);
  }
}

void Codec::flush() {
  if (finished_) return;
  send_frames();
  reset_abandoned_streams();
  const bool has_work =
      nghttp2_session_want_read(session()) != 0 || nghttp2_session_want_write(session()) != 0;
  if (has_work && !finished_) return on_flushed(std::exchange(sent_data_, false));
  on_finished(goaway_error_.empty() ? "it closed the connection" : goaway_error_);
}

// Stops while the connection is congested; its owner flushes again when it has drained.
void Codec::send_frames() {
  while (!connection_.congested()) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session(), &bytes);
    if (size < 0) finished_ = true;
    if (size <= 0) return;
    const std::string_view frame = as_text(bytes, size);
    if (!is_server() || !is_headers_frame(frame)) {
      copy_text(connection_.extend(size), frame);
    } else if (!heads_.fill(frame, connection_)) {
      log::error(
          "reset an HTTP/2 stream, as its reply's fields were lost; this is a bug in Penstock");
      // The client has been sent a reset. This has nghttp2 close the stream too.
      submit_reset(stream_of(frame), NGHTTP2_INTERNAL_ERROR);
    }
  }
}

// Runs after send_frames(), so that whatever a stream had to send goes ahead of its reset.
void Codec::reset_abandoned_streams() {
  bool any = false;
  for (StreamBase& stream : released_) {
    const auto error = stream.reset_ ? std::nullopt : reason_to_reset(stream);
    if (!error) continue;
    submit_reset(stream.id, *error);
    stream.reset_ = any = true;
  }
  if (any) send_frames();
}

std::optional<std::uint32_t> Codec::reason_to_reset(StreamBase& stream) {
  if (!is_server()) {
    if (stream.end_queued_ && stream.peer_ended_) return std::nullopt;
    return NGHTTP2_CANCEL;
  }
  if (!stream.end_queued_) return NGHTTP2_INTERNAL_ERROR;
  if (nghttp2_session_get_stream_local_close(session(), stream.id) != 1) return std::nullopt;
  // A whole reply is out, and the rest of its request is not wanted. RFC 9113 allows a reset at
  // once, but curl then throws the reply away; so the client first gets time to end the stream.
  if (!stream.replied_at_) stream.replied_at_ = loop_.now().steady;
  if (loop_.now().steady - *stream.replied_at_ >= reset_delay_after_reply) return NGHTTP2_NO_ERROR;
  reset_check_.set(reset_delay_after_reply / 4);
  return std::nullopt;
}

}  // namespace penstock::h2
