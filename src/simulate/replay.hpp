#pragma once

#include <memory>
#include <queue>
#include <vector>

#include "admission/limiter.hpp"
#include "limit/registry.hpp"
#include "logs/entry.hpp"

namespace penstock::simulate {

// Both clocks of a replay show the log's time.
inline Instant instant_at(WallTime time) { return {SteadyTime(time.time_since_epoch()), time}; }

// Plays the proxy's and the upstream's part around the real admission::Limiter, on counters of its
// own and a clock that the entries move.
class Replay final : private limit::Waker {
 public:
  // The most requests that may be waiting or in flight at once.
  static constexpr std::size_t max_flights = 250'000;

  class Observer {
   public:
    // Once for each entry, when it is forwarded or answered; `now` is later if it had to wait.
    virtual void on_decision(const logs::Entry& entry, const admission::RequestContext& context,
                             WallTime now) = 0;

   protected:
    ~Observer() = default;
  };

  // Binds the snapshot. Both arguments must outlive the replay.
  Replay(admission::Policy& policy, Observer& observer);
  ~Replay();

  // Time must not go back from one call of these to the next.
  void play(const logs::Entry& entry);
  void advance(WallTime time);
  // Lets every request run to its end.
  void drain() { advance(WallTime::max()); }

 private:
  struct Flight;

  struct Alarm {
    WallTime time;
    // Orders alarms of the same time, and tells a flight's latest from those it replaced.
    std::uint64_t serial;
    Flight* flight;

    friend auto operator<=>(const Alarm&, const Alarm&) = default;
  };

  Flight& spare_flight();
  void follow(Flight& flight, admission::Step step);
  void respond(Flight& flight);
  void finish(Flight& flight);
  void set_alarm(Flight& flight, WallTime time);
  void wake(std::uint64_t ticket) override;

  const admission::Policy& policy_;
  Observer& observer_;
  limit::Registry registry_;
  admission::Limiter limiter_;
  // By ticket.
  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<Flight*> spare_;
  std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms_;
  std::uint64_t alarm_count_ = 0;
  WallTime now_;
  http::ResponseHead response_;
};

}  // namespace penstock::simulate
