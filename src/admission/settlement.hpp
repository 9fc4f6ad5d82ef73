#pragma once

#include <memory>
#include <vector>

#include "admission/matcher.hpp"
#include "cost/meter.hpp"
#include "limit/store.hpp"

namespace penstock::admission {

// Follows an admitted request to its end: it replaces each reservation with what the response says
// that the request cost, and frees its concurrency slots.
class Settlement {
 public:
  Settlement(const std::vector<MatchedLimit>& limits, std::vector<limit::DecisionEntry>& entries)
      : limits_(limits), entries_(entries) {}

  // When the store has admitted the request.
  void begin(limit::Store& store);
  void on_response_head(const http::ResponseHead& head, Instant now);
  void on_response_data(std::string_view data);
  // One of these ends it.
  void finish(bool response_complete, Instant now);
  void refund(Instant now);

  // Whether the response has yet to tell what the request costs. For so long, it should be read
  // even if the client has hung up.
  bool awaits_cost() const { return unsettled_ > 0; }
  // Whether the request counts towards a `concurrency` limit until it ends.
  bool holds_slot() const;
  std::size_t memory() const;

 private:
  bool is_unsettled(std::size_t index) const;
  void read_cost(std::size_t index, const http::ResponseHead& head, Instant now);
  void settle_on_meter(std::size_t index, bool response_complete, Instant now);
  void settle(std::size_t index, limit::Units cost, Instant now);

  const std::vector<MatchedLimit>& limits_;
  std::vector<limit::DecisionEntry>& entries_;
  limit::Store* store_ = nullptr;
  std::size_t unsettled_ = 0;
  bool has_response_ = false;
  // By position; made when first needed.
  std::vector<std::unique_ptr<cost::Meter>> meters_;
};

}  // namespace penstock::admission
