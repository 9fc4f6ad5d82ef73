#pragma once

#include <optional>
#include <vector>

#include "base/json_scanner.hpp"
#include "cost/cost.hpp"
#include "cost/inflater.hpp"
#include "http/message.hpp"

namespace penstock::cost {

// Reads what a request cost from its response, keeping none of it: from headers, a JSON body, JSON
// lines or an event stream, compressed or not.
class Meter final : private JsonScanner::Visitor {
 public:
  void start(const Cost& cost, const http::ResponseHead& head);
  bool needs_body() const { return needs_body_; }
  void on_data(std::string_view data);
  std::size_t memory() const { return inflater_ ? Inflater::memory : 0; }

  // Absent if the response has given no figure.
  std::optional<limit::Units> total() const;

 private:
  // A field's sum within one document. The last document that has the field counts.
  struct FieldCost {
    std::optional<limit::Units> units;
    bool is_from_this_document = false;
  };
  enum class LineState { field_name, data, other_field };

  void on_value(std::size_t field, std::string_view text) override;
  void on_document_end() override;
  void add_header(const std::string& name, const http::Fields& fields);
  void on_text(std::string_view data);
  void on_event_text(std::string_view text);
  void on_event_line_end();

  std::vector<std::string> json_fields_;
  bool needs_body_ = false;
  std::optional<limit::Units> from_headers_;
  std::vector<FieldCost> field_costs_;
  std::optional<Inflater> inflater_;
  JsonScanner scanner_;

  bool is_event_stream_ = false;
  LineState line_state_ = LineState::field_name;
  std::size_t name_size_ = 0;
  bool after_carriage_return_ = false;
};

}  // namespace penstock::cost
