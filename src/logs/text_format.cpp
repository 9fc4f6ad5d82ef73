#include "logs/text_format.hpp"

#include "base/text.hpp"
#include "logs/timestamp.hpp"

namespace penstock::logs {
namespace {

std::string_view take_word(std::string_view& text) {
  const std::string_view word = take_until(text, ' ');
  text = trim(text);
  return word;
}

}  // namespace

TextFormat::TextFormat(LogSchema& schema)
    : schema_(schema),
      trailing_{schema.find("referer"), schema.find("user-agent"), schema.find("x-forwarded-for")} {
}

std::optional<SkipReason> TextFormat::split(std::string_view line, LineFields& fields) {
  arena_.clear();
  // A user's name may hold spaces and brackets, but a quote in it is escaped.
  const std::size_t time_end = line.find("] \"");
  const std::size_t time_start = line.rfind('[', time_end);
  if (time_end == npos || time_start == npos || time_start == 0) return SkipReason::unknown_format;
  fields.time = line.substr(time_start + 1, time_end - time_start - 1);

  std::string_view front = line.substr(0, time_start);
  fields.address = take_word(front);
  const std::string_view second = take_word(front);
  if (second != "-" && !fields.address.ends_with(',') && IpAddress::parse(second)) {
    fields.headers.push_back({&schema_.host(), std::exchange(fields.address, second)});
  }

  std::string_view rest = line.substr(time_end + 2);
  const auto request = take_quoted(rest);
  if (!request) return SkipReason::unknown_format;
  fields.request_line = *request;
  fields.query = "";
  fields.status = take_word(rest);
  if (fields.status.empty()) return SkipReason::unknown_format;
  take_word(rest);
  for (Column* const column : trailing_) {
    const auto value = take_quoted(rest);
    if (!value) break;
    if (column != nullptr) fields.headers.push_back({column, *value});
  }
  read_pairs(rest, fields);
  return std::nullopt;
}

void TextFormat::read_pairs(std::string_view text, LineFields& fields) {
  while (text.find('=') < text.find(' ')) {
    const JsonKey* const key = names_.child(take_until(text, '='), schema_);
    const auto quoted = take_quoted(text);
    const std::string_view value = quoted ? *quoted : take_word(text);
    const FieldRole role = key != nullptr ? key->role : FieldRole::none;
    if (role == FieldRole::start_time) fields.time = value;
    // Only Penstock writes that name here.
    schema_.has_resolved_address |= role == FieldRole::start_time;
    if (role == FieldRole::seconds) fields.duration = parse_elapsed(value, std::chrono::seconds(1));
    if (role == FieldRole::host) fields.headers.push_back({&schema_.host(), value});
    if (role == FieldRole::header) fields.headers.push_back({key->column, value});
  }
}

std::optional<std::string_view> TextFormat::take_quoted(std::string_view& text) {
  if (!text.starts_with('"')) return std::nullopt;
  std::size_t end = text.find('"', 1);
  const bool has_escapes = text.substr(0, end).contains('\\');
  if (has_escapes) {
    for (end = 1; end < text.size() && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
  }
  if (end >= text.size()) return std::nullopt;
  const std::string_view value = text.substr(1, end - 1);
  text = trim(text.substr(end + 1));
  return has_escapes ? unescape(value) : value;
}

// nginx writes a quote as \x22 and Apache as \". Both write other bytes as \xNN.
std::string_view TextFormat::unescape(std::string_view text) {
  char* const start = arena_.allocate(text.size());
  char* end = start;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '\\';
    if (is_escape) ++at;
    if (is_escape && text[at] == 'x' && at + 2 < text.size()) {
      unsigned char byte = 0;
      std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16);
      *end++ = static_cast<char>(byte);
      at += 2;
    } else {
      *end++ = text[at];
    }
  }
  return {start, end};
}

}  // namespace penstock::logs
