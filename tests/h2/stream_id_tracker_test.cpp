#include "h2/stream_id_tracker.hpp"

#include "support/catch.hpp"

namespace penstock::h2 {

using State = StreamIdTracker::State;

TEST_CASE("the tracker tells late frames from illegal ones") {
  StreamIdTracker tracker;
  for (const int stream : {1, 3, 9}) REQUIRE(tracker.opens_stream(stream));
  CHECK_FALSE(tracker.opens_stream(5));
  tracker.note_reset_sent(3);
  CHECK(tracker.classify(1) == State::closed);
  CHECK(tracker.classify(3) == State::ok);
  CHECK(tracker.classify(5) == State::never_opened);
  CHECK(tracker.classify(9) == State::closed);
}

TEST_CASE("a reset that the tracker has forgotten is still tolerated") {
  StreamIdTracker tracker;
  for (int stream = 1; stream < 2000; stream += 2) {
    tracker.opens_stream(stream);
    tracker.note_reset_sent(stream);
  }
  for (int stream = 1; stream < 2000; stream += 2) REQUIRE(tracker.classify(stream) == State::ok);
}

}  // namespace penstock::h2
