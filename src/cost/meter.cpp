#include "cost/meter.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace penstock::cost {
namespace {

void add(std::optional<limit::Units>& sum, limit::Units units) {
  sum = std::min(sum.value_or(0) + units, limit::max_units);
}

// Part of a unit costs a whole one. Anything but a number of zero or more is no figure.
std::optional<limit::Units> parse_figure(std::string_view text) {
  const auto number = parse_number<double>(trim(text));
  if (!number || !std::isfinite(*number) || *number < 0) return std::nullopt;
  return static_cast<limit::Units>(std::min<double>(std::ceil(*number), limit::max_units));
}

}  // namespace

void Meter::start(const Cost& cost, const http::ResponseHead& head) {
  json_fields_.clear();
  from_headers_.reset();
  for (const CostSource& source : cost.sources) {
    switch (source.kind) {
      case CostSource::Kind::header: add_header(source.name, head.fields); break;
      case CostSource::Kind::json: json_fields_.push_back(source.name); break;
    }
  }
  needs_body_ = !json_fields_.empty() && head.status != 101;
  field_costs_.assign(json_fields_.size(), {});
  scanner_.start(json_fields_, *this);
  inflater_.reset();
  if (needs_body_ && Inflater::knows(head.fields.find("Content-Encoding").value_or(""))) {
    inflater_.emplace();
  }
  is_event_stream_ = starts_with_ignoring_case(
      head.fields.find(http::FieldId::content_type).value_or(""), "text/event-stream");
  line_state_ = LineState::field_name;
  name_size_ = 0;
  after_carriage_return_ = false;
}

void Meter::add_header(const std::string& name, const http::Fields& fields) {
  for (const http::Field& field : fields) {
    if (!equals_ignoring_case(field.name, name)) continue;
    for (std::string_view list = field.value; !list.empty();) {
      if (const auto units = parse_figure(take_until(list, ','))) add(from_headers_, *units);
    }
  }
}

void Meter::on_data(std::string_view data) {
  if (!inflater_) return on_text(data);
  inflater_->feed(data, [this](std::string_view text) { on_text(text); });
}

void Meter::on_text(std::string_view data) {
  if (!is_event_stream_) return scanner_.scan(data);
  const auto ends_line = [](char character) { return character == '\r' || character == '\n'; };
  while (!data.empty()) {
    const std::size_t size = std::ranges::find_if(data, ends_line) - data.begin();
    on_event_text(data.substr(0, size));
    if (size > 0) after_carriage_return_ = false;
    if (size == data.size()) return;
    if (!after_carriage_return_ || data[size] != '\n') on_event_line_end();
    after_carriage_return_ = data[size] == '\r';
    data.remove_prefix(size + 1);
  }
}

void Meter::on_event_text(std::string_view text) {
  constexpr std::string_view data_field = "data:";
  for (; line_state_ == LineState::field_name && !text.empty(); text.remove_prefix(1)) {
    if (text.front() != data_field[name_size_++]) {
      line_state_ = LineState::other_field;
    } else if (name_size_ == data_field.size()) {
      line_state_ = LineState::data;
    }
  }
  if (line_state_ == LineState::data) scanner_.scan(text);
}

void Meter::on_event_line_end() {
  if (line_state_ == LineState::data) scanner_.scan("\n");
  // An empty line ends the event. The next is read afresh, even if this one was not JSON.
  if (name_size_ == 0) {
    on_document_end();
    scanner_.start(json_fields_, *this);
  }
  line_state_ = LineState::field_name;
  name_size_ = 0;
}

void Meter::on_value(std::size_t field, std::string_view text) {
  const auto units = parse_figure(text);
  if (!units) return;
  FieldCost& figure = field_costs_[field];
  if (!std::exchange(figure.is_from_this_document, true)) figure.units.reset();
  add(figure.units, *units);
}

void Meter::on_document_end() {
  for (FieldCost& figure : field_costs_) figure.is_from_this_document = false;
}

std::optional<limit::Units> Meter::total() const {
  std::optional<limit::Units> sum = from_headers_;
  for (const FieldCost& figure : field_costs_) {
    if (figure.units) add(sum, *figure.units);
  }
  return sum;
}

}  // namespace penstock::cost
