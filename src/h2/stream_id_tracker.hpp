#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

namespace penstock::h2 {

// Tells a frame that is merely late for its stream from one that breaks RFC 9113, section 5.1.
// nghttp2 forgets a stream when it closes, and then silently drops both kinds.
class StreamIdTracker {
 public:
  enum class State { ok, never_opened, closed };

  // For every HEADERS frame; a higher id than any before opens a stream.
  bool opens_stream(std::int32_t stream_id) {
    if (stream_id <= highest_) return false;
    if (stream_id - 2 > highest_) {
      gap_start_ = highest_;
      gap_end_ = stream_id;
    }
    highest_ = stream_id;
    return true;
  }

  // The peer may have more frames on their way.
  void note_reset_sent(std::int32_t stream_id) {
    reset_.push_back(stream_id);
    if (reset_.size() <= max_resets_remembered) return;
    forgotten_ = std::max(forgotten_, reset_.front());
    reset_.pop_front();
  }

  // For HEADERS or DATA on a stream that is not open.
  State classify(std::int32_t stream_id) const {
    if (stream_id > gap_start_ && stream_id < gap_end_) return State::never_opened;
    // nghttp2 itself checks frames on a stream that is yet to be opened.
    if (stream_id > highest_ || stream_id <= forgotten_) return State::ok;
    return std::ranges::contains(reset_, stream_id) ? State::ok : State::closed;
  }

 private:
  static constexpr std::size_t max_resets_remembered = 64;

  std::int32_t highest_ = -1;
  // The ids that the peer last jumped over lie strictly between these.
  std::int32_t gap_start_ = 0;
  std::int32_t gap_end_ = 0;
  std::deque<std::int32_t> reset_;
  // Streams up to here may have been reset, so their late frames are tolerated.
  std::int32_t forgotten_ = 0;
};

}  // namespace penstock::h2
