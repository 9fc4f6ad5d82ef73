#include "simulate/replay.hpp"

#include <algorithm>
#include <cassert>
#include <format>

#include "base/humanize.hpp"
#include "base/text.hpp"
#include "identity/key_mask.hpp"
#include "logs/timestamp.hpp"

namespace penstock::simulate {
namespace {

using Action = admission::Step::Action;

// The same log gives the same answer, jitter included.
constexpr std::uint64_t seed = 1;

void add_headers(std::string_view lines, bool of_response, http::Fields& fields) {
  while (!lines.empty()) {
    std::string_view value = take_until(lines, '\n');
    const std::string_view name = take_until(value, ':');
    if (name.starts_with(logs::Column::response_prefix) != of_response) continue;
    fields.add(name.substr(of_response ? 1 : 0), value);
  }
}

}  // namespace

struct Replay::ReplayedRequest {
  ReplayedRequest(limit::Waker& waker, std::uint64_t own_id) : context(&waker), waiter_id(own_id) {}

  admission::RequestContext context;
  std::uint64_t waiter_id;
  logs::LogEntry entry;
  // Views into the entry.
  http::RequestHead head;
  std::string_view header_lines;
  http::Peer peer;

  bool is_waiting = false;
  // The serial of its latest wakeup, the only one that counts; 0 for none.
  std::uint64_t wakeup = 0;
};

Replay::Replay(admission::Policy& policy, Observer& observer)
    : policy_(policy), observer_(observer), limiter_({}, seed) {
  policy.bind(registry_);
  identity::KeyMask::unmask_clients(policy.identity);
}

Replay::~Replay() = default;

void Replay::play(const logs::LogEntry& entry) {
  advance(entry.time);
  ReplayedRequest& request = spare_request();
  request.entry = entry;
  request.peer.address = entry.address;
  request.header_lines = request.entry.text;
  request.head.method = take_until(request.header_lines, '\n');
  request.head.target = take_until(request.header_lines, '\n');
  request.head.fields.clear();
  add_headers(request.header_lines, false, request.head.fields);
  apply_step(request, limiter_.on_request_head(request.context, policy_, request.head, request.peer,
                                               request.waiter_id, instant_at(now_)));
}

void Replay::advance(WallTime time) {
  assert(time >= now_);
  while (!wakeups_.empty() && wakeups_.top().time <= time) {
    const auto [due, serial, request] = wakeups_.top();
    wakeups_.pop();
    if (serial != request->wakeup) continue;
    now_ = std::max(now_, due);
    if (request->is_waiting) {
      apply_step(*request, limiter_.on_wake(request->context, instant_at(now_)));
    } else {
      respond(*request);
    }
  }
  now_ = time;
}

Replay::ReplayedRequest& Replay::spare_request() {
  if (!spare_.empty()) {
    ReplayedRequest& request = *spare_.back();
    spare_.pop_back();
    return request;
  }
  if (requests_.size() == max_requests) {
    throw std::runtime_error(
        std::format("at {} UTC, over {} requests are waiting or in flight, which is more than a "
                    "replay can hold; try a shorter max_wait or jitter",
                    logs::utc_text(now_), with_commas(max_requests)));
  }
  return *requests_.emplace_back(
      std::make_unique<ReplayedRequest>(static_cast<limit::Waker&>(*this), requests_.size()));
}

// No entry has a body, so no step asks for one.
void Replay::apply_step(ReplayedRequest& request, admission::Step step) {
  assert(step.action != Action::read_body);
  request.is_waiting = step.action == Action::wait;
  if (request.is_waiting) return schedule_wakeup(request, WallTime(step.until.time_since_epoch()));
  observer_.on_decision(request.entry, request.context, now_);
  if (step.action == Action::forward &&
      (request.context.settlement.awaits_cost() || request.context.settlement.holds_slot())) {
    return schedule_wakeup(request, now_ + request.entry.duration);
  }
  finish(request);
}

void Replay::respond(ReplayedRequest& request) {
  if (request.context.settlement.awaits_cost()) {
    response_.clear();
    response_.status = request.entry.status;
    add_headers(request.header_lines, true, response_.fields);
    admission::Limiter::on_response_head(request.context, response_, instant_at(now_));
  }
  finish(request);
}

void Replay::finish(ReplayedRequest& request) {
  limiter_.on_finish(request.context, true, instant_at(now_));
  request.wakeup = 0;
  spare_.push_back(&request);
}

void Replay::schedule_wakeup(ReplayedRequest& request, WallTime time) {
  request.wakeup = ++wakeup_count_;
  wakeups_.push({time, request.wakeup, &request});
}

void Replay::wake(std::uint64_t waiter_id) {
  ReplayedRequest& request = *requests_[waiter_id];
  if (request.is_waiting) schedule_wakeup(request, now_);
}

}  // namespace penstock::simulate
