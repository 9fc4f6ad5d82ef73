#pragma once

#include <string>
#include <string_view>

#include "base/json_scanner.hpp"
#include "http/message.hpp"

// Finds every value that a request gives for a name, the way a server would read it.
namespace penstock::identity {

class ValueSink {
 public:
  // The text holds only for the call.
  virtual void take(std::string_view value) = 0;

 protected:
  ~ValueSink() = default;
};

// Has buffers for decoding, and is made to be reused.
class ValueFinder final : private JsonScanner::Visitor {
 public:
  static void in_headers(const http::Fields& fields, std::string_view name, ValueSink& sink);
  void in_query(std::string_view query, std::string_view name, ValueSink& sink);
  void in_cookies(const http::Fields& fields, std::string_view name, ValueSink& sink);
  // False for a body that is compressed, or in UTF-16 or the like.
  static bool can_search(std::string_view body, const http::Fields& fields);
  // In JSON or a form. The name is in lower case, with dots between nested keys.
  void in_body(std::string_view body, std::string_view content_type, const std::string& name,
               ValueSink& sink);

 private:
  void in_form(std::string_view form, std::string_view name, ValueSink& sink);
  void in_multipart(std::string_view body, std::string_view content_type, std::string_view name,
                    ValueSink& sink);
  bool is_form_name(std::string_view raw, std::string_view name);
  std::string_view decoded(std::string_view text, bool is_form);
  void on_value(std::size_t /*field*/, std::string_view text) override { sink_->take(text); }

  std::string decoded_;
  std::string delimiter_;
  JsonScanner scanner_;
  ValueSink* sink_ = nullptr;
};

}  // namespace penstock::identity
