#pragma once

#include <ranges>

#include "admission/matcher.hpp"
#include "admission/settlement.hpp"
#include "limit/decision.hpp"

namespace penstock::admission {

// All that is known of one request, from its head to its end. The Limiter's phases fill it in, and
// whoever reports on the request reads it, until it is used for the next. Reusing it allocates
// nothing.
struct RequestContext {
  enum class Stage { reading_body, deciding, admitted, forwarded, replying, finished };

  // The waker is for requests that queue, and the listener for a store that has to ask elsewhere.
  // Either then has Limiter::on_wake() called.
  explicit RequestContext(limit::Waker* waker = nullptr, limit::AnswerListener* listener = nullptr)
      : decision{.waker = waker, .listener = listener} {}
  RequestContext(const RequestContext&) = delete;

  // Given. The policy, the head and the peer must stay in place until the request has finished.
  const Policy* policy = nullptr;
  identity::Request request;
  bool wants_client = false;
  // Once it is false, the request is refused where it would have waited in a queue.
  bool may_queue = true;

  MatchResult match;
  // Its entries are in the order of the matched limits.
  limit::Decision decision;
  Settlement settlement{match.limits, decision.entries};

  Stage stage = Stage::finished;
  Outcome outcome = Outcome::undecided;
  Instant decided_at;
  // For jitter.
  SteadyTime delayed_until;

  // Each matched limit with what its counter answered.
  auto limits() const { return std::views::zip(match.limits, decision.entries); }
  bool is_queued() const { return stage == Stage::deciding && decision.queue.has_value(); }
  // The request will not be forwarded after all, so its charges are to be refunded when it
  // finishes.
  void cancel_forwarding() {
    if (stage == Stage::forwarded) stage = Stage::admitted;
  }
};

}  // namespace penstock::admission
