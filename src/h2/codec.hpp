#pragma once

#include <nghttp2/nghttp2.h>

#include <string_view>
#include <vector>

#include "h2/field_cache.hpp"
#include "h2/head_queue.hpp"
#include "h2/request_validator.hpp"
#include "h2/stream_base.hpp"
#include "http/request_check.hpp"
#include "net/connection.hpp"

namespace penstock::h2 {

// Runs nghttp2 on one connection, on either side. Frames are gathered over a turn of the loop and
// go out in one write, which is where most of HTTP/2's speed comes from.
class Codec {
 public:
  // What a peer may send on one stream before it is told to go on.
  static constexpr std::int32_t stream_window = 256 * 1024;

  enum class Side { server, client };

  Codec(const Codec&) = delete;

  void submit_request(StreamBase& stream, const http::RequestHead& head, bool secure);
  void submit_response(StreamBase& stream, const http::ResponseHead& head, bool has_body);

 protected:
  Codec(net::Loop& loop, net::Connection& connection, Side side, std::uint32_t max_streams);
  virtual ~Codec();

  nghttp2_session* session() const { return session_.get(); }
  StreamBase* find_stream(std::int32_t stream_id) const {
    return static_cast<StreamBase*>(nghttp2_session_get_stream_user_data(session(), stream_id));
  }
  std::size_t stream_count() const { return stream_count_; }
  // Streams that have been released, and are only sending what they still have buffered.
  std::size_t released_count() const { return released_count_; }

  // What nghttp2 takes for any connection and any stream, and what the heads that wait to be sent
  // add.
  static constexpr std::size_t session_memory = 28 * 1024;
  static constexpr std::size_t stream_memory = 512;
  std::size_t queued_heads_memory() const { return heads_.memory(); }
  const List<StreamBase, StreamBase>& streams_in_use() const { return in_use_; }
  const List<StreamBase, StreamBase>& released_streams() const { return released_; }

  // Returns how much it has used: all, unless it has yielded.
  std::size_t feed(std::string_view bytes);
  // Has feed() stop at the next request, and the connection offer the rest in its next turn.
  void yield() { is_yielding_ = true; }
  std::size_t block_size() const { return block_size_; }
  void flush_soon() {
    if (!flush_.is_linked()) loop_.defer_to_next_turn(flush_);
  }
  void flush();
  void send_frames();
  // Sends a GOAWAY with this error code, and calls on_finished().
  void terminate(std::uint32_t error, std::string_view reason);
  // Tells every stream that is still in use that the connection is gone.
  void fail_streams(std::string_view reason);

  virtual void on_frame_begin(const nghttp2_frame_hd& /*frame*/) {}
  // Returns where the fields of this header block go.
  virtual http::Head& on_block_begin(const nghttp2_frame& frame) = 0;
  virtual void on_pseudo_field(std::string_view name, std::string_view value) = 0;
  // A block that is not the stream's trailers has ended.
  virtual void on_head_end(StreamBase& stream, bool ends_stream, bool too_large) = 0;
  // SETTINGS, PING, GOAWAY and the like.
  virtual void on_control_frame(const nghttp2_frame& frame) = 0;
  virtual void on_reset_sent(std::int32_t /*stream_id*/) {}
  virtual void on_stream_closed(std::int32_t stream_id, bool was_in_use) = 0;
  virtual void on_flushed(bool /*sent_data*/) {}
  // The last frames have been written, and the connection is done. It must call fail_streams().
  virtual void on_finished(std::string_view reason) = 0;

 private:
  friend StreamBase;
  struct Callbacks;
  // A field that the codec adds to a head. Its name is a literal.
  struct ExtraField {
    std::string_view name;
    std::string_view value;
    bool is_present = true;
  };

  bool is_server() const { return side_ == Side::server; }
  void on_field(nghttp2_rcbuf* name_buffer, nghttp2_rcbuf* value_buffer);
  void on_frame(const nghttp2_frame& frame);
  void fit_windows_to_memory();
  void submit_reset(std::int32_t stream_id, std::uint32_t error) const {
    nghttp2_submit_rst_stream(session(), NGHTTP2_FLAG_NONE, stream_id, error);
  }
  void reset_abandoned_streams();
  std::optional<std::uint32_t> reason_to_reset(StreamBase& stream);
  void submit_trailers(StreamBase& stream);
  void stage(std::initializer_list<ExtraField> first, const http::Head& head,
             std::initializer_list<ExtraField> last);

  net::Loop& loop_;
  net::Connection& connection_;
  const Side side_;
  Owned<nghttp2_session, nghttp2_session_del> session_;
  net::Task flush_ = net::Task::of<&Codec::flush>(this);
  net::Deadline reset_check_{loop_, [this] { flush(); }};

  List<StreamBase, StreamBase> in_use_;
  List<StreamBase, StreamBase> released_;
  std::size_t stream_count_ = 0;
  std::size_t released_count_ = 0;

  // The header block being received, and its size as SETTINGS_MAX_HEADER_LIST_SIZE counts it.
  http::Head* block_ = nullptr;
  std::size_t block_size_ = 0;
  RequestValidator validator_;
  // Its buffers use the session's allocator, so it must be declared after the session.
  FieldCache field_cache_;
  // The header block that a client is submitting, and those that a server has submitted.
  std::vector<nghttp2_nv> staged_;
  HeadQueue heads_{loop_.buffers()};

  // Why the connection is ending, if we sent a GOAWAY with an error.
  std::string_view goaway_error_;
  bool is_yielding_ = false;
  bool has_small_windows_ = false;
  SteadyTime windows_changed_at_;
  bool sent_data_ = false;
  bool finished_ = false;
};

}  // namespace penstock::h2
