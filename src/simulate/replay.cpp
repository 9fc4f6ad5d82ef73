#include "simulate/replay.hpp"

#include <algorithm>
#include <format>

#include "base/text.hpp"
#include "base/words.hpp"
#include "policy/key_mask.hpp"
#include "simulate/timestamp.hpp"

namespace penstock::simulate {
namespace {

using Action = policy::Step::Action;

// The same log gives the same answer, jitter included.
constexpr std::uint64_t seed = 1;

void add_headers(std::string_view lines, bool of_response, http::Fields& fields) {
  while (!lines.empty()) {
    std::string_view value = take_until(lines, '\n');
    const std::string_view name = take_until(value, ':');
    if (name.starts_with(Column::response_mark) != of_response) continue;
    fields.add(name.substr(of_response ? 1 : 0), value);
  }
}

bool holds_slot(const policy::Admission& admission) {
  return std::ranges::any_of(admission.claims(), [](const limit::Claim& claim) {
    return claim.charged && claim.rule.shape.algorithm == limit::Algorithm::concurrency;
  });
}

}  // namespace

struct Replay::Flight {
  Flight(policy::Gate& gate, std::uint64_t own_ticket) : admission(gate), ticket(own_ticket) {}

  policy::Admission admission;
  std::uint64_t ticket;
  Entry entry;
  // Views into the entry.
  http::RequestHead head;
  std::string_view header_lines;
  http::Peer peer;

  bool is_waiting = false;
  // The serial of the one alarm that counts; 0 for none.
  std::uint64_t alarm = 0;
};

Replay::Replay(policy::Snapshot& snapshot, Observer& observer)
    : snapshot_(snapshot), observer_(observer), gate_(*this, seed) {
  snapshot.bind(registry_);
  policy::KeyMask::unmask_clients(snapshot);
}

Replay::~Replay() = default;

void Replay::play(const Entry& entry) {
  advance(entry.time);
  Flight& flight = spare_flight();
  flight.entry = entry;
  flight.peer.address = entry.address;
  flight.header_lines = flight.entry.text;
  flight.head.method = take_until(flight.header_lines, '\n');
  flight.head.target = take_until(flight.header_lines, '\n');
  flight.head.fields.clear();
  add_headers(flight.header_lines, false, flight.head.fields);
  follow(flight, flight.admission.begin(snapshot_, flight.head, flight.peer, flight.ticket,
                                        instant_at(now_)));
}

void Replay::advance(WallTime time) {
  while (!alarms_.empty() && alarms_.top().time <= time) {
    const auto [due, serial, flight] = alarms_.top();
    alarms_.pop();
    if (serial != flight->alarm) continue;
    now_ = std::max(now_, due);
    if (flight->is_waiting) {
      follow(*flight, flight->admission.resume(instant_at(now_)));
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
                    utc_text(now_), grouped(max_flights)));
  }
  return *flights_.emplace_back(std::make_unique<Flight>(gate_, flights_.size()));
}

// No entry has a body, so no step asks for one.
void Replay::follow(Flight& flight, policy::Step step) {
  flight.is_waiting = step.action == Action::wait;
  if (flight.is_waiting) return set_alarm(flight, WallTime(step.until.time_since_epoch()));
  observer_.on_decision(flight.entry, flight.admission, now_);
  if (step.action == Action::forward &&
      (flight.admission.awaits_cost() || holds_slot(flight.admission))) {
    return set_alarm(flight, now_ + flight.entry.duration);
  }
  finish(flight);
}

void Replay::respond(Flight& flight) {
  if (flight.admission.awaits_cost()) {
    response_.clear();
    response_.status = flight.entry.status;
    add_headers(flight.header_lines, true, response_.fields);
    flight.admission.on_response_head(response_, instant_at(now_));
  }
  finish(flight);
}

void Replay::finish(Flight& flight) {
  flight.admission.finish(true, instant_at(now_));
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
