#pragma once

#include <nghttp2/nghttp2.h>

#include <memory>
#include <string_view>
#include <vector>

#include "h2/channel.hpp"
#include "h2/field_memo.hpp"
#include "h2/head_queue.hpp"
#include "h2/request_rules.hpp"
#include "http/request_check.hpp"
#include "net/connection.hpp"

namespace penstock::h2 {

// Runs nghttp2 on one connection, on either side. Frames are gathered over a turn of the loop and
// go out in one write, which is where most of HTTP/2's speed comes from.
class Engine {
 public:
  // What a peer may send on one stream before it is told to go on.
  static constexpr std::int32_t stream_window = 256 * 1024;

  enum class Side { server, client };

  Engine(const Engine&) = delete;

  void submit_request(Channel& channel, const http::RequestHead& head, bool secure);
  void submit_response(Channel& channel, const http::ResponseHead& head, bool has_body);

 protected:
  Engine(net::Loop& loop, net::Connection& connection, Side side, std::uint32_t most_streams);
  virtual ~Engine();

  nghttp2_session* session() const { return session_.get(); }
  Channel* find_channel(std::int32_t stream) const {
    return static_cast<Channel*>(nghttp2_session_get_stream_user_data(session(), stream));
  }
  std::size_t channel_count() const { return channel_count_; }
  // Channels that have been released, and are only sending what they still hold.
  std::size_t released_count() const { return released_count_; }

  // What nghttp2 takes for any connection and any stream, and what the heads that wait to be sent
  // add.
  static constexpr std::size_t session_memory = 28 * 1024;
  static constexpr std::size_t stream_memory = 512;
  std::size_t queued_heads_memory() const { return heads_.memory(); }
  const List<Channel, Channel>& channels_in_use() const { return in_use_; }
  const List<Channel, Channel>& released_channels() const { return released_; }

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
  // Tells every stream that is still in use that the connection is gone.
  void fail_channels(std::string_view reason);

  virtual void on_frame_begin(const nghttp2_frame_hd& /*frame*/) {}
  // Returns where the fields of this header block go.
  virtual http::Head& on_block_begin(const nghttp2_frame& frame) = 0;
  virtual void on_pseudo_field(std::string_view name, std::string_view value) = 0;
  // A block that is not the stream's trailers has ended.
  virtual void on_head_end(Channel& channel, bool ends_stream, bool too_large) = 0;
  // SETTINGS, PING, GOAWAY and the like.
  virtual void on_control_frame(const nghttp2_frame& frame) = 0;
  virtual void on_reset_sent(std::int32_t /*stream*/) {}
  virtual void on_channel_closed(std::int32_t stream, bool was_in_use) = 0;
  virtual void on_flushed(bool /*sent_data*/) {}
  // Nothing more can be done on this connection. Its last frames have been written.
  virtual void on_finished(std::string_view reason) = 0;

 private:
  friend Channel;
  struct Callbacks;
  // A field that the engine adds to a head. Its name is a literal.
  struct Own {
    std::string_view name;
    std::string_view value;
    bool is_present = true;
  };

  bool is_server() const { return side_ == Side::server; }
  void on_field(nghttp2_rcbuf* name_buffer, nghttp2_rcbuf* value_buffer);
  void on_frame(const nghttp2_frame& frame);
  void fit_windows_to_memory();
  void fail_for_lost_head(std::int32_t stream);
  void reset_abandoned_streams();
  std::optional<std::uint32_t> reason_to_reset(Channel& channel);
  void submit_trailers(Channel& channel);
  void stage(std::initializer_list<Own> first, const http::Head& head,
             std::initializer_list<Own> last);

  net::Loop& loop_;
  net::Connection& connection_;
  const Side side_;
  std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)> session_{nullptr,
                                                                            nghttp2_session_del};
  net::Task flush_ = net::Task::of<&Engine::flush>(this);
  net::Deadline next_look_{loop_, [this] { flush(); }};

  List<Channel, Channel> in_use_;
  List<Channel, Channel> released_;
  std::size_t channel_count_ = 0;
  std::size_t released_count_ = 0;

  // The header block being received, and its size as SETTINGS_MAX_HEADER_LIST_SIZE counts it.
  http::Head* block_ = nullptr;
  std::size_t block_size_ = 0;
  RequestRules rules_;
  // Its buffers use the session's allocator, so it goes before the session does.
  std::optional<FieldMemo> memo_{std::in_place};
  // The header block that a client is submitting, and those that a server has submitted.
  std::vector<nghttp2_nv> staged_;
  HeadQueue heads_{loop_.buffers()};

  // Why the connection is ending, if for a fault.
  std::string_view fault_;
  bool is_yielding_ = false;
  bool has_small_windows_ = false;
  SteadyTime windows_changed_at_;
  bool sent_data_ = false;
  bool finished_ = false;
};

}  // namespace penstock::h2
