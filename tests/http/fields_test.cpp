#include "http/fields.hpp"

#include <string>

#include "http/date.hpp"
#include "support/catch.hpp"

namespace penstock::http {

// Text is taken eight bytes at a time, so every byte is tried at every place of several lengths.
TEST_CASE("a field's value may hold any byte but a control character") {
  for (const std::size_t size : {1, 7, 8, 9, 16, 21}) {
    for (const char filler : {' ', '~', '\x80', '\xff'}) {
      std::size_t mistakes = 0;
      for (std::size_t trial = 0; trial < 256 * size; ++trial) {
        const std::size_t code = trial % 256;
        std::string value(size, filler);
        value[trial / 256] = static_cast<char>(code);
        if (is_field_value(value) != (code == '\t' || (code >= ' ' && code != 0x7f))) ++mistakes;
      }
      CHECK(mistakes == 0);
    }
  }
}

TEST_CASE("a date has the fixed format of RFC 9110") {
  const WallTime time(std::chrono::milliseconds(784'111'777'500));
  CHECK(DateText().at(time) == "Sun, 06 Nov 1994 08:49:37 GMT");
}

TEST_CASE("tokens are recognised by their characters, and copied in lower case") {
  std::string chars;
  std::string lower_case_chars;
  for (int code = 0; code < 256; ++code) {
    const std::string character(1, static_cast<char>(code));
    if (is_token(character)) chars += character;
    if (is_lower_case_token(character)) lower_case_chars += character;
  }
  CHECK(chars == "!#$%&'*+-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ^_`abcdefghijklmnopqrstuvwxyz|~");
  CHECK(lower_case_chars == "!#$%&'*+-.0123456789^_`abcdefghijklmnopqrstuvwxyz|~");
  for (std::size_t start = 0; start < chars.size(); ++start) {
    const std::string name = chars.substr(start, start % 20);
    std::string copy(name.size(), '?');
    copy_in_lower_case(copy.data(), name);
    CHECK(copy == to_lower(name));
  }
}

}  // namespace penstock::http
