#pragma once

#include <string>
#include <string_view>

namespace penstock {

// Normalizes a name, so that all forms that a server might treat as equal are equal: trims white
// space, and folds case and compatibility forms. Only the first 1,024 bytes count.
void fold_name(std::string_view text, std::string& folded);

// Valid UTF-8 that is safe to print on a terminal. Any other byte is escaped as \xNN.
std::string printable(std::string_view text);

// With U+FFFD for each byte that is not part of a character.
std::string as_valid_utf8(std::string_view text);

}  // namespace penstock
