// The part of Admission that follows an admitted request to its end, and settles what it cost.

#include <algorithm>

#include "http/path.hpp"
#include "limit/counters.hpp"
#include "policy/admission.hpp"
#include "policy/cost_meter.hpp"
#include "policy/report.hpp"

namespace penstock::policy {

void Admission::rewrite(http::RequestHead& head) {
  if (has_dot_segments_) head.target = http::resolve_dot_segments(head.target, head.arena);
  if (route_->stripped_segments > 0) {
    head.target = http::strip_segments(head.target, route_->stripped_segments, head.arena);
  }
  for (const auto& [name, value] : route_->request_headers) {
    head.fields.remove(name);
    const bool is_withheld = withholds_headers_ && !equals_ignoring_case(name, "Host");
    if (!value.empty() && !is_withheld) {
      // Copies, since the request may outlast its config.
      head.fields.add(head.arena.copy(name), head.arena.copy(value));
    }
  }
  const auto reads_json = [](const Charge& charge) {
    return !charge.terms->cost.json_fields.empty();
  };
  // The caller must not choose a coding that cannot be read, or a part that lacks the figure.
  if (awaits_cost() && std::ranges::any_of(charges_, reads_json)) {
    head.fields.set("Accept-Encoding", "identity");
    head.fields.remove("Range");
  }
}

void Admission::on_response_head(http::ResponseHead& head, Instant now) {
  if (outcome_ != Outcome::allowed || is_preflight_ || charges_.empty()) return;
  if (!std::exchange(has_response_, true)) {
    for (std::size_t index = 0; index < charges_.size(); ++index) {
      if (is_unsettled(index)) read_cost(index, head, now);
    }
  }
  const std::size_t field_count = head.fields.size();
  report(now).add_fields(head);
  if (head.fields.size() > field_count && head_->fields.has(http::FieldId::origin)) {
    expose_fields(head);
  }
}

bool Admission::holds_slot() const {
  return std::ranges::any_of(petition_.claims, [](const limit::Claim& claim) {
    return claim.charged && claim.is_concurrency();
  });
}

std::size_t Admission::meters_memory() const {
  std::size_t total = 0;
  for (const auto& meter : meters_) total += meter ? meter->memory() : 0;
  return total;
}

bool Admission::is_unsettled(std::size_t index) const {
  return petition_.claims[index].charged && petition_.claims[index].provisional;
}

void Admission::read_cost(std::size_t index, const http::ResponseHead& head, Instant now) {
  const Terms& terms = *charges_[index].terms;
  const Statuses* const counted = terms.count_statuses.get();
  if (counted != nullptr && (head.status >= counted->size() || !counted->test(head.status))) {
    return settle(index, 0, now);
  }
  if (!terms.cost.is_reservation()) return settle(index, terms.cost.units, now);
  if (head.status >= 500) return settle(index, 0, now);

  if (meters_.size() <= index) meters_.resize(index + 1);
  if (!meters_[index]) meters_[index] = std::make_unique<CostMeter>();
  meters_[index]->start(terms.cost, head);
  if (!meters_[index]->needs_body()) settle_on_meter(index, true, now);
}

void Admission::on_response_data(std::string_view data) {
  for (std::size_t index = 0; has_response_ && index < charges_.size(); ++index) {
    if (is_unsettled(index)) meters_[index]->on_data(data);
  }
}

void Admission::settle_on_meter(std::size_t index, bool response_complete, Instant now) {
  const limit::Claim& claim = petition_.claims[index];
  const auto figure = has_response_ ? meters_[index]->total() : std::nullopt;
  if (!figure && charges_[index].terms->cost.is_reservation()) {
    claim.counters->tally().add(limit::Event::missing_cost);
  }
  // The figure in a response that broke off may be a running total.
  const limit::Units least = response_complete ? 0 : claim.cost;
  settle(index, std::max(figure.value_or(claim.cost), least), now);
}

void Admission::settle(std::size_t index, limit::Units cost, Instant now) {
  if (is_unsettled(index)) --unsettled_;
  gate_.store_->settle(petition_.claims[index], cost, now);
}

void Admission::finish(bool response_complete, Instant now) {
  if (stage_ == Stage::deciding) gate_.store_->withdraw(petition_);
  for (std::size_t index = 0; outcome_ == Outcome::allowed && index < charges_.size(); ++index) {
    const limit::Claim& claim = petition_.claims[index];
    if (!claim.charged) continue;
    // A request that left while it was held never reached the upstream.
    if (stage_ == Stage::held || claim.is_concurrency()) {
      settle(index, 0, now);
    } else if (claim.provisional) {
      settle_on_meter(index, response_complete, now);
    }
  }
  stage_ = Stage::finished;
}

}  // namespace penstock::policy
