#include "simulate/replay.hpp"

#include <algorithm>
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
    if (name.starts_with(logs::Column::response_mark) != of_response) continue;
    fields.add(name.substr(of_response ? 1 : 0), value);
  }
}

}  // namespace

struct Replay::Flight {
  Flight(limit::Waker& waker, std::uint64_t own_ticket) : context(&waker), ticket(own_ticket) {}

  admission::RequestContext context;
  std::uint64_t ticket;
  logs::Entry entry;
  // Views into the entry.
  http::RequestHead head;
  std::string_view header_lines;
  http::Peer peer;

  bool is_waiting = false;
  // The serial of the one alarm that counts; 0 for none.
  std::uint64_t alarm = 0;
};

Replay::Replay(admission::Policy& policy, Observer& observer)
    : policy_(policy), observer_(observer), limiter_({}, seed) {
  policy.bind(registry_);
  identity::KeyMask::unmask_clients(policy.identity);
}

Replay::~Replay() = default;

void Replay::play(const logs::Entry& entry) {
  advance(entry.time);
  Flight& flight = spare_flight();
  flight.entry = entry;
  flight.peer.address = entry.address;
  flight.header_lines = flight.entry.text;
  flight.head.method = take_until(flight.header_lines, '\n');
  flight.head.target = take_until(flight.header_lines, '\n');
  flight.head.fields.clear();
  add_headers(flight.header_lines, false, flight.head.fields);
  follow(flight, limiter_.on_request_head(flight.context, policy_, flight.head, flight.peer,
                                          flight.ticket, instant_at(now_)));
}

void Replay::advance(WallTime time) {
  while (!alarms_.empty() && alarms_.top().time <= time) {
    const auto [due, serial, flight] = alarms_.top();
    alarms_.pop();
    if (serial != flight->alarm) continue;
    now_ = std::max(now_, due);
    if (flight->is_waiting) {
      follow(*flight, limiter_.on_wake(flight->context, instant_at(now_)));
    } else {
      respond(*flight);
    }
  }
  now_ = time;
}

Replay::Flight& Replay::spare_flight() {
  if (!spare_.empty()) {
    Flight& flight = *spare_.back();
    spare_.pop_back();
    return flight;
  }
  if (flights_.size() == max_flights) {
    throw std::runtime_error(
        std::format("at {} UTC, over {} requests are waiting or in flight, which is more than a "
                    "replay can hold; try a shorter max_wait or jitter",
                    logs::utc_text(now_), with_commas(max_flights)));
  }
  return *flights_.emplace_back(
      std::make_unique<Flight>(static_cast<limit::Waker&>(*this), flights_.size()));
}

// No entry has a body, so no step asks for one.
void Replay::follow(Flight& flight, admission::Step step) {
  flight.is_waiting = step.action == Action::wait;
  if (flight.is_waiting) return set_alarm(flight, WallTime(step.until.time_since_epoch()));
  observer_.on_decision(flight.entry, flight.context, now_);
  if (step.action == Action::forward &&
      (flight.context.settlement.awaits_cost() || flight.context.settlement.holds_slot())) {
    return set_alarm(flight, now_ + flight.entry.duration);
  }
  finish(flight);
}

void Replay::respond(Flight& flight) {
  if (flight.context.settlement.awaits_cost()) {
    response_.clear();
    response_.status = flight.entry.status;
    add_headers(flight.header_lines, true, response_.fields);
    admission::Limiter::on_response_head(flight.context, response_, instant_at(now_));
  }
  finish(flight);
}

void Replay::finish(Flight& flight) {
  limiter_.on_finish(flight.context, true, instant_at(now_));
  flight.alarm = 0;
  spare_.push_back(&flight);
}

void Replay::set_alarm(Flight& flight, WallTime time) {
  flight.alarm = ++alarm_count_;
  alarms_.push({time, flight.alarm, &flight});
}

void Replay::wake(std::uint64_t ticket) {
  Flight& flight = *flights_[ticket];
  if (flight.is_waiting) set_alarm(flight, now_);
}

}  // namespace penstock::simulate
