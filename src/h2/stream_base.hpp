#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/buffer.hpp"
#include "http/stream.hpp"
#include "net/connection.hpp"

namespace penstock::h2 {

class Codec;

// The part of a stream that is the same on both sides: its body in both directions, and flow
// control. The codec deletes it when the stream closes, after its listener has released it.
class StreamBase : public Link<StreamBase> {
 public:
  explicit StreamBase(Codec& codec);
  StreamBase(const StreamBase&) = delete;
  virtual ~StreamBase();
  // Streams are allocated and freed in the same batches as nghttp2's own objects.
  static void* operator new(std::size_t size);
  static void operator delete(void* block);

  void queue_data(std::string_view data);
  void queue_end(const http::Fields& trailers);
  bool is_congested() const { return output_.size() > net::Connection::congestion_threshold; }
  // Withholding window updates is how HTTP/2 pauses a sender. Other streams are not affected.
  void pause_reading(http::PauseReason reason) { paused_.add(reason); }
  void resume_reading(http::PauseReason reason);
  void release_stream();
  std::size_t memory() const { return output_.capacity() + (trailers_ ? trailers_->memory() : 0); }
  // Resets the stream, and drops what it has yet to send.
  void abort();

  // The head has been taken; another header block is the trailers.
  void expect_trailers() { has_head_ = true; }
  void fail(http::Failure::Kind kind, std::string_view reason);

  std::int32_t id = 0;
  http::StreamListener* listener = nullptr;

 protected:
  enum class CloseCause { refused, reset, connection };
  // What it means for the listener that the stream has ended early.
  virtual http::Failure::Kind failure_kind(CloseCause /*cause*/) const {
    return http::Failure::Kind::broken;
  }
  bool head_was_sent() const { return head_was_sent_; }

 private:
  friend Codec;

  void on_data(std::string_view data);
  void on_end(const http::Fields& trailers);
  void on_close(std::uint32_t error);
  void reject_as_malformed();
  void resume_sending();
  void update_window();

  Codec& codec_;
  Buffer output_;
  std::unique_ptr<http::Head> trailers_;
  std::optional<SteadyTime> replied_at_;
  // What remains of a request's Content-Length. nghttp2 checks that of a response itself.
  std::optional<std::uint64_t> body_left_;
  std::size_t withheld_ = 0;
  bool has_head_ = false;
  bool head_was_sent_ = false;
  http::PauseReasons paused_;
  bool end_queued_ = false;
  // nghttp2 has found nothing to send, and waits to be told of more.
  bool is_deferred_ = false;
  bool notify_drained_ = false;
  bool peer_ended_ = false;
  bool is_malformed_ = false;
  bool released_ = false;
  bool reset_ = false;
  bool closed_ = false;
};

// Implements http::ClientStream or http::UpstreamStream on a StreamBase.
template <class Interface>
class StreamImpl : public StreamBase, public Interface {
 public:
  using StreamBase::StreamBase;

  void send_data(std::string_view data) override { queue_data(data); }
  void send_end(const http::Fields& trailers) override { queue_end(trailers); }
  bool congested() const override { return is_congested(); }
  void pause(http::PauseReason reason) override { pause_reading(reason); }
  void resume(http::PauseReason reason) override { resume_reading(reason); }
  void release() override { release_stream(); }
};

}  // namespace penstock::h2
