#pragma once

#include <memory>

#include "h2/codec.hpp"

namespace penstock::h2 {

// An HTTP/2 connection to an upstream server.
class UpstreamSession final : public net::LoopOwned,
                              public http::UpstreamSession,
                              net::Connection::Handler,
                              Codec {
 public:
  // More requests than this, or than the server allows, go on another connection.
  static constexpr std::size_t max_streams = 100;

  // `expected_streams` stands in for the server's limit until it has stated one.
  UpstreamSession(net::Loop& loop, std::unique_ptr<net::Connection> connection, Owner& owner,
                  std::size_t expected_streams);

  bool has_room() const override;
  http::UpstreamStream& open(http::ResponseListener& listener) override;
  bool is_multiplexed() const override { return true; }
  void close_when_idle() override;

 private:
  class Stream;

  std::size_t on_input(std::string_view bytes) override;
  void on_input_end() override { on_closed("it closed the connection"); }
  void on_drained() override { flush(); }
  void on_closed(std::string_view reason) override;

  http::Head& on_block_begin(const nghttp2_frame& frame) override;
  void on_pseudo_field(std::string_view name, std::string_view value) override;
  void on_head_end(StreamBase& stream, bool ends_stream, bool too_large) override;
  void on_control_frame(const nghttp2_frame& frame) override;
  void on_stream_closed(std::int32_t stream_id, bool was_in_use) override;
  void on_flushed(bool sent_data) override;
  void on_finished(std::string_view reason) override;

  void list_memory_use(std::vector<net::MemoryUse>& uses) override;
  void shed_memory(std::int32_t stream_id) override;

  void on_deadline();

  std::unique_ptr<net::Connection> connection_;
  Owner* owner_;
  net::Deadline deadline_;
  http::ResponseHead head_;
  std::size_t stream_limit_;
  SteadyTime last_input_at_;
  bool is_idle_ = false;
  bool is_closing_ = false;
};

}  // namespace penstock::h2
