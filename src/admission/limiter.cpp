#include "admission/limiter.hpp"

#include <cassert>

#include "admission/replies.hpp"
#include "base/log.hpp"
#include "limit/counters.hpp"
#include "limit/local_store.hpp"

namespace penstock::admission {
namespace {

using limit::Purpose;
using Action = Step::Action;
using Stage = RequestContext::Stage;

Step reply(RequestContext& context, Outcome outcome) {
  context.outcome = outcome;
  context.stage = Stage::replying;
  return {Action::reply};
}

void count_would_refuse(const MatchedLimit& matched, const limit::CounterResult& result) {
  matched.limit->counters->events().add(limit::Event::would_refuse);
  if (!log::enabled(log::Level::debug)) return;
  log::debug("dry run: limit {} would refuse {}", matched.limit->quoted_name,
             matched.label.text(result.key));
}

}  // namespace

Limiter::Limiter(std::unique_ptr<limit::Store> store, std::uint64_t seed)
    : store_(store ? std::move(store) : std::make_unique<limit::LocalStore>()), random_(seed) {}

// The phases, in order

Step Limiter::on_request_head(RequestContext& context, const Policy& policy,
                              const http::RequestHead& head, const http::Peer& peer,
                              std::uint64_t waiter_id, Instant now) {
  assert(context.stage == Stage::finished);
  context.policy = &policy;
  context.request = {&head, &peer};
  context.may_queue = true;
  context.outcome = Outcome::undecided;
  context.decision.waiter_id = waiter_id;
  return match(context, std::nullopt, now);
}

Step Limiter::on_request_body(RequestContext& context, std::string_view whole_body, Instant now) {
  assert(context.stage == Stage::reading_body);
  return match(context, whole_body, now);
}

Step Limiter::on_wake(RequestContext& context, Instant now) {
  assert(context.stage != Stage::finished);
  if (context.stage == Stage::deciding) return continue_decision(context, now);
  if (context.stage == Stage::replying) return {Action::reply};
  if (context.stage == Stage::reading_body) return {Action::wait};
  if (now.steady < context.delayed_until) return {Action::wait, context.delayed_until};
  context.stage = Stage::forwarded;
  return {Action::forward};
}

void Limiter::on_forward(const RequestContext& context, http::RequestHead& head) {
  assert(context.outcome == Outcome::allowed);
  const MatchResult& match = context.match;
  match.route->action.rewrite(head, match.has_dot_segments, match.omits_secret_headers);
  if (!context.settlement.awaits_cost()) return;
  for (const MatchedLimit& matched : match.limits) matched.terms->cost.prepare_request(head);
}

void Limiter::on_response_head(RequestContext& context, http::ResponseHead& head, Instant now) {
  assert(context.stage == Stage::forwarded);
  if (context.match.is_preflight || context.match.limits.empty()) return;
  context.settlement.on_response_head(head, now);
  add_response_fields(context, head, now);
}

void Limiter::on_finish(RequestContext& context, bool response_complete, Instant now) {
  const Stage stage = std::exchange(context.stage, Stage::finished);
  assert(stage != Stage::finished);
  if (stage == Stage::deciding) store_->withdraw(context.decision);
  // It never reached the upstream.
  if (stage == Stage::admitted) context.settlement.refund(now);
  if (stage == Stage::forwarded) context.settlement.finish(response_complete, now);
}

// Deciding

Step Limiter::match(RequestContext& context, std::optional<std::string_view> body, Instant now) {
  const identity::Request request{context.request.head, context.request.peer, body, now.wall};
  match_request(*context.policy, request, context.wants_client, scratch_, context.match);
  context.decision.arrival = now.steady;
  // The limits that need no body are read first, so that a caller whom they refuse buffers nothing.
  return start_decision(context, context.match.body_limit ? Purpose::read : Purpose::charge, now);
}

Step Limiter::start_decision(RequestContext& context, Purpose purpose, Instant now) {
  context.decision.start({context.match.checks, purpose, context.decision.arrival});
  return continue_decision(context, now);
}

Step Limiter::continue_decision(RequestContext& context, Instant now) {
  using enum limit::Verdict;
  const MatchResult& match = context.match;
  context.decided_at = now;
  switch (match.checks.empty() ? admitted : store_->decide(context.decision, now)) {
    case pending: return wait(context);
    case refused: return reply(context, Outcome::limited);
    case unavailable: return reply(context, Outcome::store_down);
    case admitted: break;
  }
  if (match.body_limit) return ask_for_body(context, now);
  if (match.outcome == Outcome::allowed) return admit(context, now);
  const bool has_yet_to_read = context.decision.purpose == Purpose::charge && !match.is_preflight;
  if (match.outcome == Outcome::usage && has_yet_to_read) return read_usage(context, now);
  return reply(context, match.outcome);
}

Step Limiter::wait(RequestContext& context) {
  context.stage = Stage::deciding;
  const SteadyTime until = context.decision.ask_again;
  const bool awaits_store = until == SteadyTime::max();
  if (context.may_queue || !context.is_queued() || awaits_store) return {Action::wait, until};
  store_->withdraw(context.decision);
  return reply(context, Outcome::limited);
}

// If the read-only check would refuse, it is repeated as a charge, since only a charge can cause a
// ban. If that finds room after all, it is refunded.
Step Limiter::ask_for_body(RequestContext& context, Instant now) {
  const auto will_refuse = [](const limit::DecisionEntry& entry) {
    return entry.refuses() && !entry.retry_time(entry.result.as_of.steady);
  };
  limit::Decision& decision = context.decision;
  if (decision.purpose == Purpose::read && std::ranges::any_of(decision.entries, will_refuse)) {
    return start_decision(context, Purpose::charge, now);
  }
  context.settlement.begin(*store_);
  context.settlement.refund(now);
  context.match.limits.clear();
  decision.entries.clear();
  context.stage = Stage::reading_body;
  return {.action = Action::read_body, .body_limit = *context.match.body_limit};
}

// The built-in limit has admitted the call, and the caller's own limits take its place.
Step Limiter::read_usage(RequestContext& context, Instant now) {
  context.request.time = now.wall;
  match_usage(*context.policy, context.request, scratch_, context.match);
  return start_decision(context, Purpose::read, now);
}

Step Limiter::admit(RequestContext& context, Instant now) {
  context.outcome = Outcome::allowed;
  context.stage = Stage::admitted;
  context.settlement.begin(*store_);
  Duration delay{};
  for (const auto& [matched, entry] : context.limits()) {
    if (!entry.result.charged) count_would_refuse(matched, entry.result);
    delay = std::max(delay, draw_jitter(*matched.limit, entry.result.usage));
  }
  context.delayed_until = now.steady + delay;
  return on_wake(context, now);
}

Duration Limiter::draw_jitter(const Limit& limit, const limit::Usage& usage) {
  const Duration most = limit.jitter;
  if (most == Duration() || limit.dry_run || usage.window - usage.reset >= most) return {};
  return Duration(std::uniform_int_distribution<Duration::rep>(0, most.count())(random_));
}

}  // namespace penstock::admission
