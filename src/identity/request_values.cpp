#include "identity/request_values.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "http/path.hpp"

namespace penstock::identity {
namespace {

std::string_view unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

// Up to the first semicolon that is not in quotes.
std::string_view take_parameter(std::string_view& text) {
  std::size_t end = 0;
  for (bool in_quotes = false; end < text.size() && (in_quotes || text[end] != ';'); ++end) {
    if (text[end] == '"') in_quotes = !in_quotes;
    if (text[end] == '\\' && in_quotes) ++end;
  }
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(text.size(), end + 1));
  return taken;
}

bool is_json(std::string_view content_type) {
  return to_lower(take_until(content_type, ';')).contains("json");
}

// The value of `name` in `type; name=value; ...`.
std::string_view parameter(std::string_view text, std::string_view name) {
  while (!text.empty()) {
    std::string_view pair = take_parameter(text);
    if (equals_ignoring_case(trim(take_until(pair, '=')), name)) return unquoted(trim(pair));
  }
  return {};
}

// Unlike string_view::find, memmem stays linear whatever the text.
std::string_view take_before(std::string_view& text, std::string_view separator) {
  const void* const found = memmem(text.data(), text.size(), separator.data(), separator.size());
  const std::string_view taken =
      text.substr(0, found == nullptr ? npos : static_cast<const char*>(found) - text.data());
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

}  // namespace

void ValueFinder::in_headers(const http::Fields& fields, std::string_view name, ValueSink& sink) {
  for (const http::Field& field : fields) {
    if (http::is_equivalent_name(field.name, name)) sink.take(field.value);
  }
}

void ValueFinder::in_query(std::string_view query, std::string_view name, ValueSink& sink) {
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    const std::string_view raw = take_until(pair, '=');
    if (equals_ignoring_case(decoded(raw, true), name) || is_form_name(raw, name)) {
      sink.take(decoded(pair, true));
    }
  }
}

void ValueFinder::in_cookies(const http::Fields& fields, std::string_view name, ValueSink& sink) {
  for (const http::Field& field : fields) {
    if (field.id != http::FieldId::cookie) continue;
    for (std::string_view cookies = field.value; !cookies.empty();) {
      std::string_view pair = take_until(cookies, ';');
      if (trim(take_until(pair, '=')) == name) sink.take(decoded(unquoted(trim(pair)), false));
    }
  }
}

bool ValueFinder::can_search(std::string_view body, const http::Fields& fields) {
  const auto is_coded = [](const http::Field& field) {
    return http::is_equivalent_name(field.name, "Content-Encoding") && !field.value.empty() &&
           !equals_ignoring_case(field.value, "identity");
  };
  const std::string_view type = fields.find(http::FieldId::content_type).value_or("");
  const std::string charset = to_lower(parameter(type, "charset"));
  const bool is_wide = charset.starts_with("utf-16") || charset.starts_with("utf-32") ||
                       charset == "utf-7" || (is_json(type) && body.substr(0, 4).contains('\0'));
  return body.empty() || (!is_wide && std::ranges::none_of(fields, is_coded));
}

void ValueFinder::in_body(std::string_view body, std::string_view content_type,
                          const std::string& name, ValueSink& sink) {
  if (body.empty()) return;
  if (starts_with_ignoring_case(content_type, "multipart/")) {
    in_multipart(body, content_type, name, sink);
  } else if (!is_json(content_type)) {
    in_form(body, name, sink);
  }
  // Many servers read JSON whatever its type is said to be.
  sink_ = &sink;
  scanner_.start({&name, 1}, *this);
  scanner_.scan(body);
}

void ValueFinder::in_form(std::string_view form, std::string_view name, ValueSink& sink) {
  while (!form.empty()) {
    std::string_view pair = take_until(form, '&');
    if (is_form_name(take_until(pair, '='), name)) sink.take(decoded(pair, true));
  }
}

void ValueFinder::in_multipart(std::string_view body, std::string_view content_type,
                               std::string_view name, ValueSink& sink) {
  // Some servers take a bare LF for a line end. A CR that is left over is trimmed as white space.
  delimiter_.assign("\n--").append(parameter(content_type, "boundary"));
  while (!body.empty()) {
    std::string_view part = take_before(body, delimiter_);
    take_until(part, '\n');
    bool is_wanted = false;
    while (!part.empty()) {
      std::string_view line = take_until(part, '\n');
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (line.empty()) break;
      is_wanted = is_wanted || (starts_with_ignoring_case(line, "content-disposition:") &&
                                is_form_name(parameter(line, "name"), name));
    }
    if (is_wanted) sink.take(part);
  }
}

// Forms write user.email as user[email].
bool ValueFinder::is_form_name(std::string_view raw, std::string_view name) {
  decoded(raw, true);
  std::erase(decoded_, ']');
  std::ranges::replace(decoded_, '[', '.');
  if (decoded_.ends_with('.')) decoded_.pop_back();
  return equals_ignoring_case(decoded_, name);
}

std::string_view ValueFinder::decoded(std::string_view text, bool is_form) {
  decoded_.clear();
  http::append_decoded(decoded_, text, is_form);
  return decoded_;
}

}  // namespace penstock::identity
