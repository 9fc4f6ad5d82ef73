#include "admission/settlement.hpp"

#include <cassert>

#include "limit/counters.hpp"

namespace penstock::admission {

void Settlement::begin(limit::Store& store) {
  assert(unsettled_ == 0 && "the last request was settled in full");
  store_ = &store;
  has_response_ = false;
  for (std::size_t index = 0; index < entries_.size(); ++index) unsettled_ += is_unsettled(index);
}

void Settlement::on_response_head(const http::ResponseHead& head, Instant now) {
  if (std::exchange(has_response_, true)) return;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (is_unsettled(index)) read_cost(index, head, now);
  }
}

void Settlement::on_response_data(std::string_view data) {
  for (std::size_t index = 0; awaits_cost() && has_response_ && index < entries_.size(); ++index) {
    if (is_unsettled(index)) meters_[index]->on_data(data);
  }
}

void Settlement::finish(bool response_complete, Instant now) {
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].result.charged && entries_[index].check.is_concurrency()) {
      settle(index, 0, now);
    } else if (is_unsettled(index)) {
      settle_on_meter(index, response_complete, now);
    }
  }
}

void Settlement::refund(Instant now) {
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].result.charged) settle(index, 0, now);
  }
}

bool Settlement::holds_slot() const {
  return std::ranges::any_of(entries_, [](const limit::DecisionEntry& entry) {
    return entry.result.charged && entry.check.is_concurrency();
  });
}

std::size_t Settlement::memory() const {
  std::size_t total = 0;
  for (const auto& meter : meters_) total += meter ? meter->memory() : 0;
  return total;
}

bool Settlement::is_unsettled(std::size_t index) const {
  return entries_[index].result.charged && entries_[index].charge.provisional;
}

void Settlement::read_cost(std::size_t index, const http::ResponseHead& head, Instant now) {
  const Terms& terms = *limits_[index].terms;
  if (!terms.counts(head.status)) return settle(index, 0, now);
  if (!terms.cost.is_reservation()) return settle(index, terms.cost.units, now);
  if (head.status >= 500) return settle(index, 0, now);
  if (meters_.size() <= index) meters_.resize(index + 1);
  if (!meters_[index]) meters_[index] = std::make_unique<cost::Meter>();
  meters_[index]->start(terms.cost, head);
  if (!meters_[index]->needs_body()) settle_on_meter(index, true, now);
}

void Settlement::settle_on_meter(std::size_t index, bool response_complete, Instant now) {
  const limit::CounterCheck& check = entries_[index].check;
  const auto figure = has_response_ ? meters_[index]->total() : std::nullopt;
  if (!figure && limits_[index].terms->cost.is_reservation()) {
    check.counters->events().add(limit::Event::missing_cost);
  }
  // The figure in a response that broke off may be a running total.
  const limit::Units least = response_complete ? 0 : check.cost;
  settle(index, std::max(figure.value_or(check.cost), least), now);
}

void Settlement::settle(std::size_t index, limit::Units cost, Instant now) {
  unsettled_ -= is_unsettled(index);
  store_->settle(entries_[index], cost, now);
}

}  // namespace penstock::admission
