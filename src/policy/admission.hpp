#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "http/reply.hpp"
#include "limit/store.hpp"
#include "policy/charge.hpp"
#include "policy/snapshot.hpp"

namespace penstock::policy {

class CostMeter;
class Excerpt;
class Report;
class Selector;
struct Workspace;

// The proxy has one per worker, which outlives every Admission. When woken, it calls resume() on
// that ticket's Admission, on its own worker.
using Waker = limit::Waker;

// What one worker keeps for deciding.
class Gate {
 public:
  // With no store, counts are kept in this process alone.
  explicit Gate(Waker& waker, std::unique_ptr<limit::Store> store = {});
  // With jitter that repeats from run to run.
  Gate(Waker& waker, std::uint64_t seed);
  ~Gate();

  bool is_idle() const { return store_->is_idle(); }

 private:
  friend class Admission;

  Waker& waker_;
  std::unique_ptr<limit::Store> store_;
  std::unique_ptr<Workspace> workspace_;
};

inline constexpr std::string_view body_too_large =
    "The request's body is too large for this route.";

// What the proxy is to do next.
struct Step {
  enum class Action { forward, reply, read_body, wait };

  Action action = Action::forward;
  // wait: call resume() at this time, or earlier when woken.
  SteadyTime until = SteadyTime::max();
  // read_body: gather the body and call on_body(). Past this size, answer 413.
  std::size_t body_limit = 0;
};

enum class Outcome {
  undecided,
  allowed,
  limited,
  no_route,         // 404
  too_large,        // 413
  ambiguous_path,   // 400
  ambiguous_key,    // 400
  unreadable_body,  // 415
  missing_key,      // 401
  store_down,       // 503
  usage,            // A call to `usage_path`.
};

// One request's dealings with the limits, from begin() to finish(). It is made to be reused, and
// then allocates nothing. The snapshot, head and peer must stay in place for all that time.
class Admission {
 public:
  // A shared store needs the listener, which is to call resume().
  explicit Admission(Gate& gate, limit::Listener* listener = nullptr);
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();

  // Routes the request, checks its declared length, finds its keys and charges them.
  Step begin(const Snapshot& snapshot, const http::RequestHead& head, const http::Peer& peer,
             std::uint64_t ticket, Instant now);
  Step on_body(std::string_view whole_body, Instant now);
  // May be called when nothing is due.
  Step resume(Instant now);
  // Whether the last step was to wait in a limit's queue.
  bool is_queued() const { return stage_ == Stage::deciding && petition_.line.has_value(); }
  // From the next step on, the request is refused where it would have waited in a queue.
  void forbid_queueing() { may_queue_ = false; }

  // After Action::reply: fills a cleared reply with all but Date and Content-Length.
  void write_reply(http::Reply& reply);

  // Once, after Action::forward: makes the head what the upstream is to get.
  void rewrite(http::RequestHead& head);
  // Takes the final head, the upstream's or the proxy's own. Settles what it can, and adds the
  // rate-limit fields.
  void on_response_head(http::ResponseHead& head, Instant now);
  // Whether the response has yet to tell what the request costs. For so long, it should be read
  // even if the client has hung up.
  bool awaits_cost() const { return unsettled_ > 0; }
  void on_response_data(std::string_view data);
  // Whether it counts towards a `concurrency` limit until finish().
  bool holds_slot() const;

  // The request will not be forwarded after all, so finish() is to give back what it was charged.
  void call_off() {
    if (stage_ == Stage::forwarded) stage_ = Stage::held;
  }

  // Whether it has learnt all that it needs from its snapshot, and can do with an excerpt.
  bool can_move() const;
  void move_to(Excerpt& excerpt);
  std::size_t meters_memory() const;

  // Exactly once per begin(), at any stage: settles costs and frees slots.
  void finish(bool response_complete, Instant now);

  // What follows stays readable until the next begin(), for as long as the snapshot lives.

  // Null when none matched.
  const Route* route() const { return route_; }
  bool peer_is_trusted() const { return peer_is_trusted_; }
  bool is_preflight() const { return is_preflight_; }
  // Whether the route has `request_headers` that the upstream is not to get: they may be secrets.
  bool withholds_headers() const { return withholds_headers_; }
  // Worked out only when there is an access log. Null for a caller that is not listed.
  const Client* client() const { return client_; }
  const IpAddress& caller_address() const { return caller_address_; }
  Outcome outcome() const { return outcome_; }
  // The limits that the request met, and at the same positions what each answered.
  std::span<const Charge> charges() const { return charges_; }
  std::span<const limit::Claim> claims() const { return petition_.claims; }

 private:
  enum class Stage { reading_body, deciding, held, forwarded, replying, finished };

  Step select(std::optional<std::string_view> body, Instant now);
  Step choose_limits(std::optional<std::string_view> body, Instant now);
  void check_keys(Selector& selector);
  Step decide(Instant now);
  Step conclude_early_check(Instant now);
  Step read_usage(Instant now);
  Step reply(Outcome outcome);
  Duration draw_jitter(const Charge& charge, const limit::Claim& claim);
  static void note_would_refuse(const Charge& charge, const limit::Claim& claim);
  bool is_unsettled(std::size_t index) const;
  void read_cost(std::size_t index, const http::ResponseHead& head, Instant now);
  void settle(std::size_t index, limit::Units cost, Instant now);
  void settle_on_meter(std::size_t index, bool response_complete, Instant now);
  Report report(Instant now) const;
  void write_usage(http::Reply& reply);
  void write_key_problem(http::Reply& reply) const;

  Gate& gate_;
  const Snapshot* snapshot_ = nullptr;
  const http::RequestHead* head_ = nullptr;
  const http::Peer* peer_ = nullptr;
  const Route* route_ = nullptr;
  bool peer_is_trusted_ = false;
  bool has_dot_segments_ = false;
  bool is_preflight_ = false;
  bool withholds_headers_ = false;
  bool may_queue_ = true;

  Stage stage_ = Stage::finished;
  Outcome outcome_ = Outcome::undecided;
  // What the outcome will be if the limits admit the request.
  Outcome if_admitted_ = Outcome::allowed;
  // Set while the body has yet to be read for a key.
  std::optional<std::size_t> body_limit_;
  // The source of a key that is missing or ambiguous.
  const Source* faulty_source_ = nullptr;
  const Client* client_ = nullptr;
  IpAddress caller_address_;
  // Of the caller whose usage is being read.
  std::string plan_;
  Instant decided_at_;
  SteadyTime held_until_;

  std::vector<Charge> charges_;
  limit::Petition petition_;
  std::size_t unsettled_ = 0;
  bool has_response_ = false;
  // By position; made when first needed.
  std::vector<std::unique_ptr<CostMeter>> meters_;
};

}  // namespace penstock::policy
