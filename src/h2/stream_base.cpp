#include "h2/stream_base.hpp"

#include <cassert>
#include <new>

#include "h2/codec.hpp"
#include "h2/memory.hpp"

namespace penstock::h2 {

StreamBase::StreamBase(Codec& codec) : codec_(codec), output_(codec.loop_.buffers()) {
  codec_.in_use_.push_back(*this);
  ++codec_.stream_count_;
}

StreamBase::~StreamBase() {
  --codec_.stream_count_;
  if (released_) --codec_.released_count_;
}

void* StreamBase::operator new(std::size_t size) {
  void* const block = recycling_allocator()->malloc(size, nullptr);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void StreamBase::operator delete(void* block) { recycling_allocator()->free(block, nullptr); }

void StreamBase::queue_data(std::string_view data) {
  const NoCallbacks check;
  assert(!released_);
  if (closed_ || end_queued_) return;
  output_.append(data);
  if (is_congested()) notify_drained_ = true;
  resume_sending();
}

void StreamBase::queue_end(const http::Fields& trailers) {
  const NoCallbacks check;
  assert(!released_);
  if (closed_ || std::exchange(end_queued_, true)) return;
  if (!trailers.empty()) {
    trailers_ = std::make_unique<http::Head>();
    trailers_->copy_fields(trailers);
  }
  resume_sending();
}

void StreamBase::resume_sending() {
  if (std::exchange(is_deferred_, false)) nghttp2_session_resume_data(codec_.session(), id);
  codec_.flush_soon();
}

void StreamBase::resume_reading(http::PauseReason reason) {
  paused_.remove(reason);
  update_window();
}

void StreamBase::update_window() {
  if (paused_.any() || withheld_ == 0) return;
  nghttp2_session_consume_stream(codec_.session(), id, std::exchange(withheld_, 0));
  codec_.flush_soon();
}

void StreamBase::release_stream() {
  const NoCallbacks check;
  assert(!released_);
  listener = nullptr;
  released_ = true;
  // What is still to come is dropped, but a client may read nothing until it has sent it all.
  paused_.clear();
  update_window();
  unlink();
  codec_.released_.push_back(*this);
  ++codec_.released_count_;
  codec_.flush_soon();
}

void StreamBase::abort() {
  if (!std::exchange(reset_, true) && !closed_) codec_.submit_reset(id, NGHTTP2_ENHANCE_YOUR_CALM);
  // Or the body would be sent as complete.
  end_queued_ = false;
  closed_ = true;
  output_.clear();
  trailers_.reset();
  codec_.flush_soon();
  fail(http::Failure::Kind::broken, "memory is short");
}

void StreamBase::on_data(std::string_view data) {
  if (body_left_ && data.size() > *body_left_) reject_as_malformed();
  if (is_malformed_) return;
  if (body_left_) *body_left_ -= data.size();
  if (listener != nullptr) notify(listener).on_data(data);
  withheld_ += data.size();
  update_window();
}

void StreamBase::on_end(const http::Fields& trailers) {
  if (body_left_ > 0U) reject_as_malformed();
  if (is_malformed_) return;
  peer_ended_ = true;
  if (listener != nullptr) notify(listener).on_end(trailers);
}

// The listener is told when the reset closes the stream.
void StreamBase::reject_as_malformed() {
  if (std::exchange(is_malformed_, true)) return;
  reset_ = true;
  codec_.submit_reset(id, NGHTTP2_PROTOCOL_ERROR);
}

void StreamBase::on_close(std::uint32_t error) {
  closed_ = true;
  if (listener == nullptr) return;
  fail(failure_kind(error == NGHTTP2_REFUSED_STREAM ? CloseCause::refused : CloseCause::reset),
       std::string("the stream was reset: ") + nghttp2_http2_strerror(error));
}

void StreamBase::fail(http::Failure::Kind kind, std::string_view reason) {
  if (listener == nullptr) return;
  notify(std::exchange(listener, nullptr)).on_failure({kind, std::string(reason)});
  assert(released_);
}

}  // namespace penstock::h2
