#include "base/unicode.hpp"

#include <utf8proc.h>

#include <format>

#include "base/owned.hpp"
#include "base/text.hpp"

namespace penstock {
namespace {

// Normalising a long run of accents takes quadratic time.
constexpr std::size_t max_name_size = 1024;

const utf8proc_uint8_t* as_utf8(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(std::to_address(text.begin()));
}

// Everything that the trimming function of some language removes.
bool is_blank(utf8proc_int32_t character) {
  const utf8proc_category_t kind = utf8proc_category(character);
  return kind == UTF8PROC_CATEGORY_ZS || kind == UTF8PROC_CATEGORY_ZL ||
         kind == UTF8PROC_CATEGORY_ZP || kind == UTF8PROC_CATEGORY_CC ||
         kind == UTF8PROC_CATEGORY_CF;
}

std::string_view trim_unicode(std::string_view text) {
  std::size_t start = text.size();
  std::size_t end = text.size();
  for (std::size_t at = 0; at < text.size();) {
    utf8proc_int32_t character = 0;
    const auto size = utf8proc_iterate(as_utf8(text) + at,
                                       static_cast<utf8proc_ssize_t>(text.size() - at), &character);
    const std::size_t next = at + (size > 0 ? size : 1);
    if (size <= 0 || !is_blank(character)) {
      start = std::min(start, at);
      end = next;
    }
    at = next;
  }
  return text.substr(start, end - start);
}

bool is_printable(utf8proc_int32_t character) {
  const bool is_bidi_control =
      (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
  const bool is_invalid_in_xml = character == 0xfffe || character == 0xffff;
  return utf8proc_category(character) != UTF8PROC_CATEGORY_CC && !is_bidi_control &&
         !is_invalid_in_xml;
}

// Keeps the characters that `is_allowed` accepts, and passes every other byte through `replace`.
std::string replace_bytes(std::string_view text, auto is_allowed, auto replace) {
  std::string result;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto size =
        utf8proc_iterate(as_utf8(text), static_cast<utf8proc_ssize_t>(text.size()), &character);
    const bool is_kept = size > 0 && is_allowed(character);
    is_kept ? result.append(text.substr(0, size)) : result.append(replace(text.front()));
    text.remove_prefix(is_kept ? size : 1);
  }
  return result;
}

}  // namespace

void fold_name(std::string_view text, std::string& folded) {
  folded = trim_unicode(text).substr(0, max_name_size);
  for (char& character : folded) character = to_lower(character);
  if (std::ranges::all_of(folded, [](unsigned char byte) { return byte < 0x80; })) return;
  constexpr auto options =
      UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(as_utf8(folded), static_cast<utf8proc_ssize_t>(folded.size()),
                                 &mapped, static_cast<utf8proc_option_t>(options));
  const Owned<void, ::free> owner(mapped);
  if (size >= 0) folded.assign(reinterpret_cast<const char*>(mapped), size);
}

std::string printable(std::string_view text) {
  return replace_bytes(text, is_printable,
                       [](unsigned char byte) { return std::format("\\x{:02x}", byte); });
}

std::string as_valid_utf8(std::string_view text) {
  return replace_bytes(text, utf8proc_codepoint_valid,
                       [](unsigned char /*byte*/) { return "\uFFFD"; });
}

}  // namespace penstock
