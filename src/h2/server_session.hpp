#pragma once

#include "h2/codec.hpp"
#include "h2/stream_id_tracker.hpp"
#include "net/client_session.hpp"

namespace penstock::h2 {

// Serves a client's HTTP/2 connection. Each stream is one request.
class ServerSession final : public net::ClientSession, Codec {
 public:
  static constexpr std::uint32_t max_streams = 128;

  ServerSession(net::ClientSession* predecessor, http::RequestHandler& handler);

 private:
  class Stream;
  // A client may reset this many streams as it opens them, beyond those that it lets start. Then
  // it must reconnect.
  static constexpr int max_resets = 500;

  std::size_t receive(std::string_view bytes) override;
  void on_client_finished_sending() override { on_finished("the client hung up"); }
  void on_timeout() override { terminate(NGHTTP2_NO_ERROR, "the client stalled"); }
  void on_drain() override;
  void on_disconnected(std::string_view reason) override { fail_streams(reason); }
  void on_drained() override { flush(); }
  void list_memory_use(std::vector<net::MemoryUse>& uses) override;
  void shed_memory(std::int32_t stream_id) override;

  void on_frame_begin(const nghttp2_frame_hd& frame) override;
  http::Head& on_block_begin(const nghttp2_frame& frame) override;
  void on_pseudo_field(std::string_view name, std::string_view value) override;
  void on_head_end(StreamBase& stream, bool ends_stream, bool too_large) override;
  void on_control_frame(const nghttp2_frame& frame) override;
  void on_reset_sent(std::int32_t stream_id) override { stream_ids_.note_reset_sent(stream_id); }
  void on_stream_closed(std::int32_t stream_id, bool was_in_use) override;
  void on_flushed(bool sent_data) override;
  void on_finished(std::string_view reason) override;

  std::optional<http::ParseError> complete_head(bool ends_stream);
  void refuse_new_streams(std::uint32_t error);

  http::RequestHandler& handler_;
  http::RequestHead head_;
  std::string_view authority_;
  std::int32_t stream_awaiting_head_ = 0;
  StreamIdTracker stream_ids_;
  int resets_left_ = max_resets;
  // Streams above this one were opened by the input that is being handled.
  std::optional<std::int32_t> last_earlier_stream_;
  bool is_receiving_ = false;
  enum class Activity { starting, idle, serving, sending_rest } activity_ = Activity::starting;
  bool has_settings_ = false;
  bool refuses_new_streams_ = false;
};

}  // namespace penstock::h2
