#include "h2/stream_id_tracker.hpp"

#include <algorithm>

namespace penstock::h2 {

bool StreamIdTracker::opens_stream(std::int32_t stream_id) {
  if (stream_id <= highest_) return false;
  if (stream_id - 2 > highest_) {
    gap_start_ = highest_;
    gap_end_ = stream_id;
  }
  highest_ = stream_id;
  return true;
}

void StreamIdTracker::note_reset_sent(std::int32_t stream_id) {
  constexpr std::size_t max_resets_remembered = 64;
  reset_.push_back(stream_id);
  if (reset_.size() <= max_resets_remembered) return;
  forgotten_ = std::max(forgotten_, reset_.front());
  reset_.pop_front();
}

StreamIdTracker::State StreamIdTracker::classify(std::int32_t stream_id) const {
  if (stream_id > gap_start_ && stream_id < gap_end_) return State::never_opened;
  // nghttp2 itself checks frames on a stream that is yet to be opened.
  const bool is_tolerated =
      stream_id > highest_ || stream_id <= forgotten_ || std::ranges::contains(reset_, stream_id);
  return is_tolerated ? State::ok : State::closed;
}

}  // namespace penstock::h2
