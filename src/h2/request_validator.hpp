#pragma once

#include <cstdint>
#include <string_view>

#include "http/fields.hpp"

namespace penstock::h2 {

// Tells whether a client's header block is malformed (RFC 9113, sections 8.1 to 8.3 and 8.5).
// nghttp2 can do that too, but a byte at a time, which is a seventh of the work of a refusal.
// What holds for every version of HTTP is left to http::check_request().
class RequestValidator {
 public:
  explicit RequestValidator(bool is_trailers = false) : is_trailers_(is_trailers) {}

  void check_pseudo_field(std::string_view name, std::string_view value);
  // Returns whether the name and value are well formed. If so, a repeat of the field needs no
  // check.
  bool check_syntax(const http::Field& field);
  void check_field(const http::Field& field);
  bool is_valid(bool ends_stream) const;

 private:
  enum Part : std::uint8_t {
    method = 1,
    scheme = 2,
    authority = 4,
    path = 8,
    host = 16,
    length = 32,
    ordinary_field = 64,
  };

  bool has(int parts) const { return (seen_ & parts) != 0; }
  bool is_first(Part part);
  bool allows_pseudo_field(std::string_view name, std::string_view value);
  bool allows_field(const http::Field& field);

  std::uint8_t seen_ = 0;
  bool is_trailers_;
  bool is_connect_ = false;
  bool declares_body_ = false;
  bool is_malformed_ = false;
};

}  // namespace penstock::h2
