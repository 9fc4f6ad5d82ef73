#include "http/request_check.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace penstock::http {
namespace {

// Narrower than RFC 3986, whose percent-encoding, commas and semicolons no real host name has,
// and which servers would each read in their own way.
constexpr auto host_chars = [] {
  std::array<bool, 256> allowed{};
  for (std::size_t at = 0; at < 26; ++at) allowed['a' + at] = allowed['A' + at] = true;
  for (const unsigned char character : std::string_view("0123456789.-_~"))
    allowed[character] = true;
  return allowed;
}();

bool is_host_char(unsigned char character) { return host_chars[character]; }

bool is_digit(char character) { return character >= '0' && character <= '9'; }

// The length of the host that `text` starts with; 0 if there is none.
std::size_t host_length(std::string_view text) {
  if (!text.starts_with('[')) return std::ranges::find_if_not(text, is_host_char) - text.begin();
  const std::size_t close = text.find(']');
  const bool valid = close != npos && IpAddress::parse(text.substr(1, close - 1));
  return valid ? close + 1 : 0;
}

}  // namespace

bool is_authority(std::string_view text) {
  const std::size_t length = host_length(text);
  const std::string_view port = text.substr(length);
  return length > 0 &&
         (port.empty() || (port.front() == ':' && std::ranges::all_of(port.substr(1), is_digit)));
}

std::optional<ParseError> check_request(const RequestHead& head) {
  if (head.method == "CONNECT") return ParseError{501, "this gateway does not tunnel with CONNECT"};
  const bool whole_server = head.target == "*" && head.method == "OPTIONS";
  if ((!head.target.starts_with('/') && !whole_server) || head.target.contains('#')) {
    return ParseError{400, "the request target is not a path"};
  }
  const auto hosts = std::ranges::count(head.fields, FieldId::host, &Field::id);
  if (hosts > 1) return ParseError{400, "Host is given more than once"};
  if (hosts == 0 && head.version != "1.0") return ParseError{400, "Host is missing"};
  if (hosts == 1 && !is_authority(head.host())) return ParseError{400, "Host is not valid"};
  return std::nullopt;
}

}  // namespace penstock::http
