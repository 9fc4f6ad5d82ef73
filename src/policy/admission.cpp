#include "policy/admission.hpp"

#include <algorithm>
#include <random>

#include "base/log.hpp"
#include "base/text.hpp"
#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "policy/cost_meter.hpp"
#include "policy/excerpt.hpp"
#include "policy/selector.hpp"

namespace penstock::policy {
namespace {

using Action = Step::Action;

// How much of a body is held to find a key in it: this, or the route's `max_body` up to the most.
constexpr std::uint64_t usual_body_limit = 1 << 20;
constexpr std::uint64_t largest_body_limit = 8 << 20;

// The method that a CORS preflight asks about.
std::optional<std::string_view> preflight_method(const http::RequestHead& head) {
  if (head.method != "OPTIONS" || head.has_body || !head.fields.has(http::FieldId::origin)) {
    return std::nullopt;
  }
  return head.fields.find("Access-Control-Request-Method");
}

}  // namespace

struct Workspace {
  explicit Workspace(std::uint64_t seed) : random(seed) {}

  Selector selector;
  std::mt19937_64 random;
};

Gate::Gate(Waker& waker, std::unique_ptr<limit::Store> store)
    : Gate(waker, std::random_device()()) {
  if (store) store_ = std::move(store);
}

Gate::Gate(Waker& waker, std::uint64_t seed)
    : waker_(waker),
      store_(std::make_unique<limit::LocalStore>()),
      workspace_(std::make_unique<Workspace>(seed)) {}

Gate::~Gate() = default;

Admission::Admission(Gate& gate, limit::Listener* listener) : gate_(gate) {
  petition_.waker = &gate.waker_;
  petition_.listener = listener;
}

Admission::~Admission() = default;

Step Admission::begin(const Snapshot& snapshot, const http::RequestHead& head,
                      const http::Peer& peer, std::uint64_t ticket, Instant now) {
  snapshot_ = &snapshot;
  head_ = &head;
  peer_ = &peer;
  peer_is_trusted_ = snapshot.trusts(peer.address);
  outcome_ = Outcome::undecided;
  has_response_ = false;
  may_queue_ = true;
  client_ = nullptr;
  petition_.ticket = ticket;
  return select(std::nullopt, now);
}

Step Admission::on_body(std::string_view whole_body, Instant now) {
  return select(whole_body, now);
}

Step Admission::select(std::optional<std::string_view> body, Instant now) {
  const Step step = choose_limits(body, now);
  Caller& caller = gate_.workspace_->selector.caller();
  caller_address_ = peer_is_trusted_ ? caller.address() : peer_->address;
  // Last, so that what only the log asks of the request cannot get it turned away.
  if (snapshot_->settings.access_log) client_ = caller.identity().client;
  return step;
}

Step Admission::choose_limits(std::optional<std::string_view> body, Instant now) {
  Selection selection{charges_, petition_.claims};
  selection.clear();
  if_admitted_ = Outcome::allowed;
  body_limit_.reset();
  petition_.purpose = limit::Purpose::charge;
  petition_.arrival = now.steady;

  Selector& selector = gate_.workspace_->selector;
  const auto asked_method = preflight_method(*head_);
  is_preflight_ = asked_method.has_value();
  route_ = selector.begin({snapshot_, head_, peer_, body, now.wall},
                          asked_method.value_or(head_->method));
  has_dot_segments_ = selector.has_dot_segments();
  withholds_headers_ = false;

  if (selector.asks_for_usage()) {
    route_ = nullptr;
    if_admitted_ = Outcome::usage;
    selector.select_courtesy(nullptr, selection);
  } else if (route_ == nullptr) {
    return reply(Outcome::no_route);
  } else if (selector.has_too_many_readings()) {
    return reply(Outcome::ambiguous_path);
  } else if (route_->max_body && head_->content_length > route_->max_body) {
    return reply(Outcome::too_large);
  } else if (is_preflight_) {
    withholds_headers_ = !route_->request_headers.empty() && selector.needs_key(*route_);
    selector.select_courtesy(route_, selection);
  } else {
    // The reply to TRACE shows the caller what the upstream got.
    withholds_headers_ =
        !route_->request_headers.empty() && equals_ignoring_case(head_->method, "TRACE");
    selector.select_limits(*route_, selection);
    if (selector.needs_body() && selector.rejected_source() == nullptr) {
      const std::uint64_t most =
          std::min(route_->max_body.value_or(usual_body_limit), largest_body_limit);
      // A limit that is only being tried does without the key rather than refuse the body.
      const bool may_not_fit = head_->content_length.value_or(most + 1) > most;
      if (may_not_fit && !selector.enforces_body_key()) return choose_limits("", now);
      if (head_->content_length > most) {
        selection.clear();
        return reply(Outcome::too_large);
      }
      body_limit_ = most;
      petition_.purpose = limit::Purpose::read;
      return decide(now);
    }
    check_keys(selector);
  }
  return decide(now);
}

// A request that is turned away for its key is charged to the built-in limit alone.
void Admission::check_keys(Selector& selector) {
  const Source* const ambiguous = selector.caller().ambiguous_source();
  faulty_source_ = ambiguous != nullptr ? ambiguous : selector.rejected_source();
  if (faulty_source_ == nullptr) return;
  if_admitted_ = ambiguous != nullptr ? Outcome::ambiguous_key : Outcome::missing_key;
  if (selector.caller().is_body_unreadable()) if_admitted_ = Outcome::unreadable_body;
  selector.select_courtesy(nullptr, {charges_, petition_.claims});
}

Step Admission::decide(Instant now) {
  decided_at_ = now;
  const limit::Verdict verdict =
      charges_.empty() ? limit::Verdict::admitted : gate_.store_->decide(petition_, now);
  if (verdict == limit::Verdict::pending) {
    stage_ = Stage::deciding;
    const bool awaits_store = petition_.ask_again == SteadyTime::max();
    if (may_queue_ || !is_queued() || awaits_store) return {Action::wait, petition_.ask_again};
    gate_.store_->withdraw(petition_);
    return reply(Outcome::limited);
  }
  if (verdict == limit::Verdict::refused) return reply(Outcome::limited);
  if (verdict == limit::Verdict::unavailable) return reply(Outcome::store_down);
  if (body_limit_) return conclude_early_check(now);
  const bool has_read = petition_.purpose == limit::Purpose::read;
  if (if_admitted_ == Outcome::usage && !is_preflight_ && !has_read) return read_usage(now);
  if (if_admitted_ != Outcome::allowed) return reply(if_admitted_);

  outcome_ = Outcome::allowed;
  held_until_ = now.steady;
  for (std::size_t index = 0; index < charges_.size(); ++index) {
    const limit::Claim& claim = petition_.claims[index];
    if (!claim.charged) note_would_refuse(charges_[index], claim);
    if (claim.charged && claim.provisional) ++unsettled_;
    held_until_ = std::max(held_until_, now.steady + draw_jitter(charges_[index], claim));
  }
  stage_ = Stage::held;
  return resume(now);
}

// The limits that need no body have been read, so that a caller whom they refuse buffers nothing.
// Only a real decision can earn a ban, so that follows. If it finds room after all, it is undone.
Step Admission::conclude_early_check(Instant now) {
  const auto will_refuse = [](const limit::Claim& claim) {
    return claim.refuses() &&
           (claim.banned || claim.max_wait == Duration() || claim.wait > claim.max_wait);
  };
  const bool has_read =
      std::exchange(petition_.purpose, limit::Purpose::charge) == limit::Purpose::read;
  if (has_read && std::ranges::any_of(petition_.claims, will_refuse)) return decide(now);
  for (limit::Claim& claim : petition_.claims) {
    if (claim.charged) gate_.store_->settle(claim, 0, now);
  }
  Selection{charges_, petition_.claims}.clear();
  stage_ = Stage::reading_body;
  return {.action = Action::read_body, .body_limit = *body_limit_};
}

// The built-in limit has admitted the call, and the caller's own limits take its place.
Step Admission::read_usage(Instant now) {
  Selection selection{charges_, petition_.claims};
  selection.clear();
  Selector& selector = gate_.workspace_->selector;
  selector.begin({snapshot_, head_, peer_, "", now.wall}, head_->method);
  const bool may_read = selector.select_for_usage(selection);
  Caller& caller = selector.caller();
  client_ = caller.identity().client;
  plan_ = join(caller.plans(), ", ");
  faulty_source_ = caller.ambiguous_source();
  if (faulty_source_ != nullptr) return reply(Outcome::ambiguous_key);
  if (!may_read) {
    faulty_source_ = selector.rejected_source();
    return reply(Outcome::missing_key);
  }
  petition_.purpose = limit::Purpose::read;
  return decide(now);
}

Step Admission::resume(Instant now) {
  if (stage_ == Stage::deciding) return decide(now);
  if (stage_ == Stage::replying) return {Action::reply};
  if (stage_ == Stage::reading_body) return {Action::wait};
  if (now.steady < held_until_) return {Action::wait, held_until_};
  stage_ = Stage::forwarded;
  return {Action::forward};
}

bool Admission::can_move() const {
  return route_ != nullptr && !body_limit_ && if_admitted_ == Outcome::allowed;
}

void Admission::move_to(Excerpt& excerpt) {
  snapshot_ = &excerpt.snapshot();
  route_ = excerpt.keep(route_);
  client_ = excerpt.keep(client_);
  for (Charge& charge : charges_) excerpt.keep(charge);
}

Step Admission::reply(Outcome outcome) {
  outcome_ = outcome;
  stage_ = Stage::replying;
  return {Action::reply};
}

Duration Admission::draw_jitter(const Charge& charge, const limit::Claim& claim) {
  const Duration most = charge.limit->jitter;
  if (most == Duration() || claim.dry_run) return {};
  if (claim.standing.window - claim.standing.reset >= most) return {};
  return Duration(
      std::uniform_int_distribution<Duration::rep>(0, most.count())(gate_.workspace_->random));
}

void Admission::note_would_refuse(const Charge& charge, const limit::Claim& claim) {
  claim.counters->tally().add(limit::Event::would_refuse);
  if (log::enabled(log::Level::debug)) {
    log::debug("dry run: limit {} would refuse {}", charge.limit->quoted_name,
               charge.holder.label(claim.key));
  }
}

}  // namespace penstock::policy
