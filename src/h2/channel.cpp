#include "h2/channel.hpp"

#include <new>

#include "h2/engine.hpp"
#include "h2/memory.hpp"

namespace penstock::h2 {

Channel::Channel(Engine& engine) : engine_(engine), output_(engine.loop_.buffers()) {
  engine_.in_use_.push_back(*this);
  ++engine_.channel_count_;
}

Channel::~Channel() {
  --engine_.channel_count_;
  if (released_) --engine_.released_count_;
}

void* Channel::operator new(std::size_t size) {
  void* const block = recycling_allocator()->malloc(size, nullptr);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Channel::operator delete(void* block) { recycling_allocator()->free(block, nullptr); }

void Channel::queue_data(std::string_view data) {
  if (closed_ || end_queued_) return;
  output_.append(data);
  if (is_congested()) owes_drained_ = true;
  wake_sender();
}

void Channel::queue_end(const http::Fields& trailers) {
  if (closed_ || std::exchange(end_queued_, true)) return;
  if (!trailers.empty()) {
    trailers_ = std::make_unique<http::Head>();
    trailers_->copy_fields(trailers);
  }
  wake_sender();
}

void Channel::wake_sender() {
  if (std::exchange(sender_sleeps_, false)) nghttp2_session_resume_data(engine_.session(), id);
  engine_.flush_soon();
}

bool Channel::is_congested() const {
  return output_.size() > net::Connection::congestion_threshold;
}

void Channel::return_window() {
  paused_ = false;
  if (withheld_ == 0) return;
  nghttp2_session_consume_stream(engine_.session(), id, std::exchange(withheld_, 0));
  engine_.flush_soon();
}

void Channel::let_go() {
  listener = nullptr;
  released_ = true;
  // What is still to come is dropped, but a client may read nothing until it has sent it all.
  return_window();
  unlink();
  engine_.released_.push_back(*this);
  ++engine_.released_count_;
  engine_.flush_soon();
}

void Channel::abort() {
  if (!std::exchange(reset_, true) && !closed_) {
    nghttp2_submit_rst_stream(engine_.session(), NGHTTP2_FLAG_NONE, id, NGHTTP2_ENHANCE_YOUR_CALM);
  }
  // Or the body would be sent as complete.
  end_queued_ = false;
  closed_ = true;
  output_.clear();
  trailers_.reset();
  engine_.flush_soon();
  fail(http::Failure::Kind::broken, "memory is short");
}

void Channel::on_data(std::string_view data) {
  if (body_left_ && data.size() > *body_left_) reject_as_malformed();
  if (is_malformed_) return;
  if (body_left_) *body_left_ -= data.size();
  if (listener != nullptr) listener->on_data(data);
  withheld_ += data.size();
  if (!paused_) return_window();
}

void Channel::on_end(const http::Fields& trailers) {
  if (body_left_ > 0U) reject_as_malformed();
  if (is_malformed_) return;
  peer_ended_ = true;
  if (listener != nullptr) listener->on_end(trailers);
}

// The listener hears of it when the reset closes the stream.
void Channel::reject_as_malformed() {
  if (std::exchange(is_malformed_, true)) return;
  reset_ = true;
  nghttp2_submit_rst_stream(engine_.session(), NGHTTP2_FLAG_NONE, id, NGHTTP2_PROTOCOL_ERROR);
}

void Channel::on_close(std::uint32_t error) {
  closed_ = true;
  if (listener == nullptr) return;
  fail(judge_loss(error == NGHTTP2_REFUSED_STREAM ? Loss::refused : Loss::reset),
       std::string("the stream was reset: ") + nghttp2_http2_strerror(error));
}

void Channel::fail(http::Failure::Kind kind, std::string_view reason) {
  if (listener != nullptr)
    std::exchange(listener, nullptr)->on_failure({kind, std::string(reason)});
}

}  // namespace penstock::h2
