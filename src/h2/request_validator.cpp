#include "h2/request_validator.hpp"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/text.hpp"

namespace penstock::h2 {
namespace {

using http::FieldId;

bool passes(int (*check)(const std::uint8_t*, std::size_t), std::string_view text) {
  return check(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()) != 0;
}

bool is_scheme(std::string_view text) {
  if (text == "https" || text == "http") return true;
  const auto is_letter = [](char character) {
    return to_lower(character) >= 'a' && to_lower(character) <= 'z';
  };
  return is_letter(text.front()) && std::ranges::all_of(text, [&](char character) {
           return is_letter(character) || std::string_view("0123456789+-.").contains(character);
         });
}

}  // namespace

void RequestValidator::check_pseudo_field(std::string_view name, std::string_view value) {
  if (is_trailers_ || has(ordinary_field) || value.empty() || !allows_pseudo_field(name, value)) {
    is_malformed_ = true;
  }
}

bool RequestValidator::check_syntax(const http::Field& field) {
  const bool is_well_formed = http::is_lower_case_token(field.name) &&
                              http::is_field_value(field.value) &&
                              trim(field.value).size() == field.value.size();
  if (!is_well_formed) is_malformed_ = true;
  return is_well_formed;
}

void RequestValidator::check_field(const http::Field& field) {
  seen_ |= ordinary_field;
  if (!allows_field(field)) is_malformed_ = true;
}

bool RequestValidator::is_valid(bool ends_stream) const {
  if (is_malformed_ || (ends_stream && declares_body_)) return false;
  if (is_trailers_) return ends_stream;
  if (is_connect_) return has(authority) && !has(scheme | path);
  return has(method) && has(scheme) && has(path) && has(authority | host);
}

bool RequestValidator::is_first(Part part) {
  return (std::exchange(seen_, seen_ | part) & part) == 0;
}

bool RequestValidator::allows_pseudo_field(std::string_view name, std::string_view value) {
  if (name == ":method") {
    is_connect_ = value == "CONNECT";
    return is_first(method) && passes(nghttp2_check_method, value);
  }
  if (name == ":scheme") return is_first(scheme) && is_scheme(value);
  if (name == ":path") return is_first(path) && passes(nghttp2_check_path, value);
  return name == ":authority" && is_first(authority) && passes(nghttp2_check_authority, value);
}

bool RequestValidator::allows_field(const http::Field& field) {
  switch (field.id) {
    case FieldId::connection:
    case FieldId::transfer_encoding:
    case FieldId::upgrade: return false;
    case FieldId::hop_by_hop: return field.name != "keep-alive" && field.name != "proxy-connection";
    case FieldId::te: return equals_ignoring_case(field.value, "trailers");
    case FieldId::host: return is_first(host);
    case FieldId::content_length: {
      constexpr std::uint64_t max_size = std::numeric_limits<std::int64_t>::max();
      const auto size = parse_number<std::uint64_t>(field.value);
      declares_body_ = size > 0U;
      return !is_trailers_ && is_first(length) && size && *size <= max_size;
    }
    default: return true;
  }
}

}  // namespace penstock::h2
