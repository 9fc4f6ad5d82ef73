#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/message.hpp"
#include "limit/rule.hpp"

namespace penstock::cost {

// Where a response gives a figure.
struct CostSource {
  // Each has a prefix in cost.cpp, and is read in Meter::start().
  enum class Kind { header, json };
  static constexpr const char* syntax = "header:NAME or json:FIELD, as in json:usage.total_tokens";

  Kind kind = Kind::header;
  // Lower case for a JSON field.
  std::string name;

  static std::optional<CostSource> parse(std::string_view text);
  // As `from` has it: "json:usage.total_tokens".
  std::string text() const;
};

struct Cost {
  // The whole cost, or what is reserved until the response tells it.
  limit::Units units = 1;
  // Their figures are summed.
  std::vector<CostSource> sources;

  bool is_reservation() const { return !sources.empty(); }
  // Keeps the caller from asking for a response whose figures could not be read.
  void prepare_request(http::RequestHead& head) const;
};

}  // namespace penstock::cost
