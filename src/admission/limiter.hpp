#pragma once

#include <random>

#include "admission/context.hpp"
#include "limit/store.hpp"

namespace penstock::admission {

// What to do with a request next.
struct Step {
  enum class Action {
    // Call on_forward(), and send it.
    forward,
    // Answer it with write_reply().
    reply,
    // Read the body and call on_request_body(). Past `body_limit`, answer 413.
    read_body,
    // Call on_wake() at `until`, or earlier when the context's waker or listener says so.
    wait,
  };

  Action action = Action::forward;
  SteadyTime until = SteadyTime::max();
  std::size_t body_limit = 0;
};

// The decision core, of which each thread that decides has one. It keeps nothing about any request:
// each phase takes the request's context, and is named for when it runs.
class Limiter {
 public:
  // With no store, counts are kept in this process alone. The seed is for jitter.
  explicit Limiter(std::unique_ptr<limit::Store> store = {},
                   std::uint64_t seed = std::random_device()());

  // The waiter id is what the context's waker will be given.
  Step on_request_head(RequestContext& context, const Policy& policy, const http::RequestHead& head,
                       const http::Peer& peer, std::uint64_t waiter_id, Instant now);
  Step on_request_body(RequestContext& context, std::string_view whole_body, Instant now);
  // May be called when nothing is due.
  Step on_wake(RequestContext& context, Instant now);

  // Makes the head what the upstream is to get.
  static void on_forward(const RequestContext& context, http::RequestHead& head);
  // Takes the final head, the upstream's or the proxy's own, and adds the rate-limit fields.
  static void on_response_head(RequestContext& context, http::ResponseHead& head, Instant now);
  static void on_response_data(RequestContext& context, std::string_view data) {
    context.settlement.on_response_data(data);
  }

  // Exactly once for each request, at any stage.
  void on_finish(RequestContext& context, bool response_complete, Instant now);

  bool is_idle() const { return store_->is_idle(); }

 private:
  Step match(RequestContext& context, std::optional<std::string_view> body, Instant now);
  Step start_decision(RequestContext& context, limit::Purpose purpose, Instant now);
  Step continue_decision(RequestContext& context, Instant now);
  Step wait(RequestContext& context);
  Step ask_for_body(RequestContext& context, Instant now);
  Step read_usage(RequestContext& context, Instant now);
  Step admit(RequestContext& context, Instant now);
  Duration draw_jitter(const Limit& limit, const limit::Usage& usage);

  std::unique_ptr<limit::Store> store_;
  MatchScratch scratch_;
  std::mt19937_64 random_;
};

}  // namespace penstock::admission
