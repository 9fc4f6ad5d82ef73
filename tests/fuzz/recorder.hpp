#pragma once

#include <deque>

#include "fuzz/message.hpp"
#include "fuzz/target.hpp"
#include "http/stream.hpp"

// Stand-ins for the proxy, which gather what a session reports and hold it to http/stream.hpp.
namespace penstock::fuzz {

template <class Head, class Listener>
class Recording : public Listener {
 public:
  virtual ~Recording() = default;

  void on_data(std::string_view data) override {
    require(stream != nullptr && !message.is_complete, "no data follows the end");
    require(message.head.has_body || data.empty(), "only a message with a body has data");
    message.body += data;
    require(message.body.size() <= message.head.content_length.value_or(message.body.size()),
            "a body is no longer than stated");
  }

  void on_end(const http::Fields& trailers) override {
    require(stream != nullptr && !message.is_complete, "a message ends once");
    message.is_complete = true;
    message.trailers.copy_fields(trailers);
  }

  void on_drained() override {}

  void on_failure(const http::Failure& /*failure*/) override {
    require(stream != nullptr, "a released stream is silent");
    release();
  }

  void release() { std::exchange(stream, nullptr)->release(); }

  http::Stream* stream = nullptr;
  Message<Head> message;
};

// Answers each request when it has ended; or, as its path asks, /early, /never or not at all:
// /drop.
class Server final : public http::RequestHandler {
 public:
  void on_request(http::ClientStream& stream, http::RequestHead& head) override;
  void on_bad_request(http::ClientStream& stream, unsigned status, std::string_view) override;

  // After the connection has ended: checks the requests that were complete, and describes them.
  std::string conclude() const;

 private:
  struct Call final : Recording<http::RequestHead, http::StreamListener> {
    void on_end(const http::Fields& trailers) override;
  };

  std::deque<Call> calls_;
};

}  // namespace penstock::fuzz
