#pragma once

#include <memory>
#include <queue>
#include <vector>

#include "admission/limiter.hpp"
#include "limit/registry.hpp"
#include "logs/log_entry.hpp"

namespace penstock::simulate {

// Both clocks of a replay show the log's time.
inline Instant instant_at(WallTime time) { return {SteadyTime(time.time_since_epoch()), time}; }

// Drives the real admission::Limiter as the proxy and the upstream would, with counters of its own
// and a clock that follows the log.
class Replay final : private limit::Waker {
 public:
  // The most requests that may be waiting or in flight at once.
  static constexpr std::size_t max_requests = 250'000;

  class Observer {
   public:
    // Once for each entry, when it is forwarded or answered; `now` is later if it had to wait.
    virtual void on_decision(const logs::LogEntry& entry, const admission::RequestContext& context,
                             WallTime now) = 0;

   protected:
    ~Observer() = default;
  };

  // Binds the policy. Both arguments must outlive the replay.
  Replay(admission::Policy& policy, Observer& observer);
  ~Replay();

  // Time must not go backwards from one call of these to the next.
  void play(const logs::LogEntry& entry);
  void advance(WallTime time);
  // Lets every request run to its end.
  void drain() { advance(WallTime::max()); }

 private:
  struct ReplayedRequest;

  struct Wakeup {
    WallTime time;
    // Orders wakeups of the same time, and tells a request's latest from those it replaced.
    std::uint64_t serial;
    ReplayedRequest* request;

    friend auto operator<=>(const Wakeup&, const Wakeup&) = default;
  };

  ReplayedRequest& spare_request();
  void apply_step(ReplayedRequest& request, admission::Step step);
  void respond(ReplayedRequest& request);
  void finish(ReplayedRequest& request);
  void schedule_wakeup(ReplayedRequest& request, WallTime time);
  void wake(std::uint64_t waiter_id) override;

  const admission::Policy& policy_;
  Observer& observer_;
  limit::Registry registry_;
  admission::Limiter limiter_;
  // By waiter id.
  std::vector<std::unique_ptr<ReplayedRequest>> requests_;
  std::vector<ReplayedRequest*> spare_;
  std::priority_queue<Wakeup, std::vector<Wakeup>, std::greater<>> wakeups_;
  std::uint64_t wakeup_count_ = 0;
  WallTime now_;
  http::ResponseHead response_;
};

}  // namespace penstock::simulate
