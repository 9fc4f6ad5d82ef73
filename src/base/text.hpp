#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>

// ASCII helpers for protocol text, where the locale must play no part.
namespace penstock {

inline constexpr std::size_t npos = std::string_view::npos;

constexpr char to_lower(char character) {
  return character >= 'A' && character <= 'Z' ? static_cast<char>(character + ('a' - 'A'))
                                              : character;
}

inline std::string to_lower(std::string_view text) {
  std::string lowered(text);
  for (char& character : lowered) character = to_lower(character);
  return lowered;
}

constexpr bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return left.size() == right.size() &&
         std::equal(left.begin(), left.end(), right.begin(),
                    [](char one, char other) { return to_lower(one) == to_lower(other); });
}

constexpr bool starts_with_ignoring_case(std::string_view text, std::string_view prefix) {
  return equals_ignoring_case(text.substr(0, prefix.size()), prefix);
}

// Drops spaces and tabs at both ends.
constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

// Returns the text before the first `separator`, and leaves the text after it in `text`.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

// Joins the parts with the separator.
template <std::ranges::range Parts>
std::string join(Parts&& parts, std::string_view separator) {
  return std::forward<Parts>(parts) | std::views::join_with(separator) |
         std::ranges::to<std::string>();
}

// Returns where the copy ends.
inline char* copy_text(char* to, std::string_view text) {
  return std::char_traits<char>::copy(to, text.data(), text.size()) + text.size();
}

constexpr std::uint64_t each_byte(std::uint8_t byte) { return 0x0101010101010101U * byte; }

// Calls `visit` with each 64-bit word and its offset. The last word may overlap the one before it.
// Returns false, without a call, if the text is shorter than eight bytes.
inline bool for_each_word(std::string_view text, const auto& visit) {
  if (text.size() < 8) return false;
  const auto visit_at = [&](std::size_t at) {
    std::uint64_t word = 0;
    std::memcpy(&word, text.data() + at, 8);
    visit(word, at);
  };
  for (std::size_t at = 0; at + 8 < text.size(); at += 8) visit_at(at);
  visit_at(text.size() - 8);
  return true;
}

// For ASCII text only. Returns where the copy ends.
inline char* copy_in_lower_case(char* to, std::string_view text) {
  const bool is_copied = for_each_word(text, [to](std::uint64_t word, std::size_t at) {
    // A byte's top bit is set by the first sum from A on, and by the second after Z.
    const std::uint64_t capitals = (word + each_byte(128 - 'A')) & ~(word + each_byte(127 - 'Z'));
    word |= (capitals & each_byte(128)) >> 2;
    std::memcpy(to + at, &word, 8);
  });
  for (std::size_t at = 0; !is_copied && at < text.size(); ++at) to[at] = to_lower(text[at]);
  return to + text.size();
}

// A number as text, on the stack.
class Digits {
 public:
  explicit Digits(std::uint64_t number, int base = 10)
      : size_(std::to_chars(text_.begin(), text_.end(), number, base).ptr - text_.data()) {}
  std::string_view view() const { return {text_.data(), size_}; }

 private:
  std::array<char, 20> text_;
  std::size_t size_;
};

// The whole of `text` as a decimal number.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

}  // namespace penstock
