#pragma once

#include <memory>

#include "h1/body_reader.hpp"
#include "h1/head_reader.hpp"
#include "http/stream.hpp"
#include "net/connection.hpp"

namespace penstock::h1 {

// An HTTP/1 connection to an upstream server. It carries one stream at a time: itself.
class UpstreamSession final : public net::LoopOwned,
                              public http::UpstreamSession,
                              http::UpstreamStream,
                              net::Connection::Handler {
 public:
  // `scratch` is where heads are parsed; one serves a whole worker.
  UpstreamSession(net::Loop& loop, std::unique_ptr<net::Connection> connection, Owner& owner,
                  http::ResponseHead& scratch);

  bool has_room() const override { return reading_ == ReadState::idle; }
  http::UpstreamStream& open(http::ResponseListener& listener) override;
  void close_when_idle() override;

 private:
  enum class ReadState : std::uint8_t { idle, head, body, done, closed };

  void send_head(const http::RequestHead& head) override;
  http::Cancellation cancel() override;
  void send_data(std::string_view data) override;
  void send_end(const http::Fields& trailers) override;
  bool congested() const override { return connection_->congested(); }
  void pause(http::PauseReason reason) override { connection_->pause(reason); }
  void resume(http::PauseReason reason) override { connection_->resume(reason); }
  void release() override;
  std::size_t fixed_memory() const override { return connection_->fixed_memory(); }
  std::size_t buffered_memory() const override {
    return connection_->buffered_memory() + body_.memory();
  }
  void list_memory_use(std::vector<net::MemoryUse>& uses) override;
  void shed_memory(std::int32_t /*stream*/) override { close(); }

  std::size_t on_input(std::string_view bytes) override;
  void on_input_end() override;
  void on_drained() override;
  void on_closed(std::string_view reason) override;

  std::size_t read_head(std::string_view bytes);
  void begin_response(const ConnectionInfo& info);
  std::size_t read_body(std::string_view bytes);
  void end_response();
  bool has_sent_any() const { return connection_->bytes_sent() != sent_before_request_; }
  void fail(http::Failure::Kind kind, std::string_view reason);
  void close();

  std::unique_ptr<net::Connection> connection_;
  Owner* owner_;
  http::ResponseHead& scratch_;
  http::ResponseListener* listener_ = nullptr;
  net::Deadline idle_deadline_;
  Duration idle_timeout_ = default_idle_timeout;
  HeadFinder finder_;
  BodyReader body_;
  std::uint64_t sent_before_request_ = 0;
  ReadState reading_ = ReadState::idle;
  Framing request_framing_ = Framing::length;
  bool is_head_request_ = false;
  bool asked_to_upgrade_ = false;
  bool request_ended_ = false;
  bool reply_started_ = false;
  bool keep_alive_ = false;
};

}  // namespace penstock::h1
