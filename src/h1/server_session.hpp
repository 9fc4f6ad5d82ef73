#pragma once

#include "h1/body_reader.hpp"
#include "h1/head_reader.hpp"
#include "http/stream.hpp"
#include "net/client_session.hpp"

namespace penstock::h1 {

// Serves a client's HTTP/1 connection. Requests are taken one at a time, so the session is also
// their stream, and pipelined replies keep their order.
class ServerSession final : public net::ClientSession, http::ClientStream {
 public:
  // `scratch` is where heads are parsed. One serves a whole worker, since a head is parsed and
  // handed on in one go.
  ServerSession(net::ClientSession* predecessor, http::RequestHandler& handler,
                http::RequestHead& scratch);

 private:
  enum class ReadState : std::uint8_t {
    head,
    body,
    // The request is in; anything further waits for its reply to finish.
    nothing,
    // The request could not be read, so where the next one starts is unknown.
    abandoned,
  };
  enum class WriteState : std::uint8_t { nothing, head, body, done };

  std::size_t receive(std::string_view bytes) override;
  void on_client_finished_sending() override;
  void on_input_end_ahead() override;
  http::ReadAhead wants_read_ahead(std::size_t buffered) const override {
    return listener_ != nullptr ? listener_->wants_read_ahead(buffered) : http::ReadAhead::no;
  }
  void on_timeout() override;
  void on_disconnected(std::string_view reason) override;
  void on_drained() override;
  void list_memory_use(std::vector<net::MemoryUse>& uses) override;

  void send_head(const http::ResponseHead& head) override;
  void send_data(std::string_view data) override;
  void send_end(const http::Fields& trailers) override;
  bool congested() const override { return connection().congested(); }
  void pause(http::PauseReason reason) override { connection().pause(reason); }
  void resume(http::PauseReason reason) override { connection().resume(reason); }
  void release() override;
  const http::Peer& peer() const override { return client(); }
  void listen(http::StreamListener& listener) override { listener_ = &listener; }
  void set_caller(std::uint64_t caller) override { caller_ = caller; }
  bool is_only_stream() const override { return true; }
  bool is_half_closed() const override { return connection().has_input_ended(); }

  std::size_t read_head(std::string_view bytes);
  void begin_request(const ConnectionInfo& info);
  void refuse(const http::ParseError& error);
  std::size_t read_body(std::string_view bytes);
  void end_request();
  void await_next_request();
  void abandon_request(http::Failure::Kind kind, std::string_view reason);
  void open_tunnel(const http::ResponseHead& head);
  bool can_skip_rest_of_body() const;

  http::RequestHandler& handler_;
  http::RequestHead& scratch_;
  http::StreamListener* listener_ = nullptr;
  BodyReader body_;
  SteadyTime request_ended_;
  // The caller of the latest request; 0 if that is the peer itself.
  std::uint64_t caller_ = 0;
  HeadFinder finder_;
  ReadState reading_ = ReadState::head;
  WriteState writing_ = WriteState::nothing;
  Framing reply_framing_ = Framing::length;
  bool is_http10_ : 1 = false;
  bool is_head_request_ : 1 = false;
  bool is_tunnel_ : 1 = false;
  bool keep_alive_ : 1 = false;
  bool awaits_continue_ : 1 = false;
  // Input beyond the current request has been seen.
  bool has_pipelined_ : 1 = false;
  // The last head may have been costly, so other connections may be due a turn.
  bool may_yield_ : 1 = false;
};

}  // namespace penstock::h1
