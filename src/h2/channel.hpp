#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/buffer.hpp"
#include "http/stream.hpp"

namespace penstock::h2 {

class Engine;

// What is the same for a stream on either side: its body in both directions, and flow control.
// Its engine deletes it when the stream closes, having first made its listener release it.
class Channel : public Link<Channel> {
 public:
  explicit Channel(Engine& engine);
  Channel(const Channel&) = delete;
  virtual ~Channel();
  // Channels come and go in the same batches as nghttp2's own objects.
  static void* operator new(std::size_t size);
  static void operator delete(void* block);

  void queue_data(std::string_view data);
  void queue_end(const http::Fields& trailers);
  bool is_congested() const;
  // MemoryUse back the window is how HTTP/2 says "wait". Other streams are not affected.
  void hold_window() { paused_ = true; }
  void return_window();
  void let_go();
  std::size_t memory() const { return output_.capacity() + (trailers_ ? trailers_->memory() : 0); }
  // Resets the stream, and drops what it has yet to send.
  void abort();

  // The head has been taken; another header block is the trailers.
  void expect_trailers() { has_head_ = true; }
  void fail(http::Failure::Kind kind, std::string_view reason);

  std::int32_t id = 0;
  http::StreamListener* listener = nullptr;

 protected:
  Engine& engine() const { return engine_; }
  enum class Loss { refused, reset, connection };
  // What it means for the listener that the stream has ended early.
  virtual http::Failure::Kind judge_loss(Loss /*loss*/) const {
    return http::Failure::Kind::broken;
  }
  bool head_was_sent() const { return head_was_sent_; }

 private:
  friend Engine;

  void on_data(std::string_view data);
  void on_end(const http::Fields& trailers);
  void on_close(std::uint32_t error);
  void reject_as_malformed();
  void wake_sender();

  Engine& engine_;
  Buffer output_;
  std::unique_ptr<http::Head> trailers_;
  std::optional<SteadyTime> answered_at_;
  // Of the length that a request stated. nghttp2 holds a response to its own.
  std::optional<std::uint64_t> body_left_;
  std::size_t withheld_ = 0;
  bool has_head_ = false;
  bool head_was_sent_ = false;
  bool paused_ = false;
  bool end_queued_ = false;
  // nghttp2 has found nothing to send, and waits to be told of more.
  bool sender_sleeps_ = false;
  bool owes_drained_ = false;
  bool peer_ended_ = false;
  bool is_malformed_ = false;
  bool released_ = false;
  bool reset_ = false;
  bool closed_ = false;
};

// A channel as one of the two kinds of stream.
template <class Interface>
class ChannelStream : public Channel, public Interface {
 public:
  using Channel::Channel;

  void send_data(std::string_view data) override { queue_data(data); }
  void send_end(const http::Fields& trailers) override { queue_end(trailers); }
  bool congested() const override { return is_congested(); }
  void pause() override { hold_window(); }
  void resume() override { return_window(); }
  void release() override { let_go(); }
};

}  // namespace penstock::h2
