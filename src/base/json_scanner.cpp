#include "base/json_scanner.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"

namespace penstock {
namespace {

constexpr std::size_t max_path_size = 1024;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
// What half a surrogate pair stands for, as it does to Go.
constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

bool is_json_blank(unsigned char letter) { return letter <= ' '; }

bool ends_word(char letter) {
  return is_json_blank(letter) || std::string_view(R"({}[],:"/)").contains(letter);
}

bool names(std::string_view path, std::string_view field) {
  return path.size() == field.size() + 1 && path.ends_with(field);
}

}  // namespace

void JsonScanner::start(std::span<const std::string> fields, Visitor& visitor) {
  fields_ = fields;
  visitor_ = &visitor;
  state_ = State::between;
  levels_.clear();
  skipped_levels_ = 0;
  path_.clear();
  high_surrogate_ = 0;
}

void JsonScanner::scan(std::string_view piece) {
  const auto is_special = [](char letter) { return letter == '"' || letter == '\\'; };
  while (!piece.empty() && state_ != State::ended) {
    // Most of a body is the inside of strings.
    const std::size_t plain =
        state_ == State::string ? std::ranges::find_if(piece, is_special) - piece.begin() : 0;
    plain > 0 ? add_text(piece.substr(0, plain)) : take(piece.front());
    piece.remove_prefix(std::max<std::size_t>(plain, 1));
  }
}

void JsonScanner::take(char letter) {
  switch (state_) {
    case State::between: return take_between(letter);
    case State::word:
      if (!ends_word(letter)) return add_text({&letter, 1});
      end_token();
      return take_between(letter);
    case State::string:
      if (letter == '"') return end_token();
      state_ = State::escape;
      return;
    case State::escape: return take_escape(letter);
    case State::code_unit: return take_hex_digit(letter);
    case State::slash:
      state_ = letter == '/' ? State::line_comment : State::block_comment;
      if (letter != '/' && letter != '*') state_ = State::ended;
      return;
    case State::line_comment:
      if (letter == '\n') state_ = State::between;
      return;
    case State::block_comment_star:
      if (letter != '*') state_ = letter == '/' ? State::between : State::block_comment;
      return;
    case State::block_comment:
      if (letter == '*') state_ = State::block_comment_star;
      return;
    case State::ended: return;
  }
}

void JsonScanner::take_between(char letter) {
  if (is_json_blank(letter)) return;
  if (letter == '{' || letter == '[') return open(letter == '{');
  if (letter == '/') {
    state_ = State::slash;
  } else if (levels_.empty()) {
    if (!byte_order_mark.contains(letter)) state_ = State::ended;
  } else if (letter == '}' || letter == ']') {
    close();
  } else if (letter == ',' || letter == ':') {
    expects_key_ = letter == ',' && is_in_object();
  } else if (letter == '"') {
    begin_token(State::string);
  } else {
    begin_token(State::word);
    add_text({&letter, 1});
  }
}

void JsonScanner::take_escape(char letter) {
  constexpr std::string_view spelled = "bfnrt";
  constexpr std::string_view meant = "\b\f\n\r\t";
  if (letter == 'u') {
    state_ = State::code_unit;
    code_unit_ = hex_digits_ = 0;
    return;
  }
  state_ = State::string;
  const std::size_t index = spelled.find(letter);
  add_text(index == npos ? std::string_view(&letter, 1) : meant.substr(index, 1));
}

void JsonScanner::take_hex_digit(char letter) {
  unsigned digit = 0;
  std::from_chars(&letter, &letter + 1, digit, 16);
  code_unit_ = code_unit_ * 16 + digit;
  if (++hex_digits_ < 4) return;
  state_ = State::string;
  const bool is_low = code_unit_ >> 10U == 0xdc00U >> 10U;
  if (is_low && high_surrogate_ != 0) {
    const char32_t high = std::exchange(high_surrogate_, 0);
    add_character(0x10000 + ((high - 0xd800) << 10U) + (code_unit_ - 0xdc00));
  } else if (is_low) {
    add_text(replacement_character);
  } else if (code_unit_ >> 10U == 0xd800U >> 10U) {
    add_text({});
    high_surrogate_ = code_unit_;
  } else {
    add_character(code_unit_);
  }
}

// Structure

void JsonScanner::open(bool is_object) {
  if (levels_.size() < max_depth) {
    levels_.push_back({is_object, path_.size()});
  } else {
    ++skipped_levels_;
  }
  expects_key_ = is_in_object();
}

void JsonScanner::close() {
  expects_key_ = false;
  if (skipped_levels_ > 0) {
    --skipped_levels_;
    return;
  }
  path_.resize(levels_.back().path_size);
  levels_.pop_back();
  if (levels_.empty()) visitor_->on_document_end();
}

bool JsonScanner::is_in_object() const { return skipped_levels_ == 0 && levels_.back().is_object; }

// Keys and values

void JsonScanner::begin_token(State kind) {
  const auto is_here = [&](const std::string& field) { return names(path_, field); };
  state_ = kind;
  token_.clear();
  is_wanted_ = expects_key_ || (skipped_levels_ == 0 && std::ranges::any_of(fields_, is_here));
}

void JsonScanner::add_text(std::string_view text) {
  if (std::exchange(high_surrogate_, 0) != 0) add_text(replacement_character);
  if (is_wanted_) token_ += text.substr(0, max_value_size - token_.size());
}

void JsonScanner::add_character(char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  add_text({reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(size)});
}

void JsonScanner::end_token() {
  add_text({});
  const bool is_word = std::exchange(state_, State::between) == State::word;
  if (expects_key_) {
    path_.resize(levels_.back().path_size);
    path_ += '.';
    for (const char letter : token_) {
      if (path_.size() < max_path_size) path_ += to_lower(letter);
    }
    return;
  }
  if (!is_wanted_ || (is_word && (token_ == "true" || token_ == "false" || token_ == "null"))) {
    return;
  }
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    if (names(path_, fields_[field])) visitor_->on_value(field, token_);
  }
}

}  // namespace penstock
