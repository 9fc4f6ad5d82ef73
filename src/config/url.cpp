#include "config/url.hpp"

#include <sys/un.h>

#include <algorithm>
#include <boost/url/grammar.hpp>

#include "base/text.hpp"
#include "http/request_check.hpp"

namespace penstock::config {
namespace {

using upstream::Scheme;

std::optional<Url> read_unix_url(Value value, std::string_view rest) {
  if (rest.starts_with("//")) rest.remove_prefix(2);
  const std::string path = value.resolve(std::string(rest));
  if (rest.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) {
    return value.expected("unix: and a socket's path, of at most 107 bytes");
  }
  return Url{{path, 0, Scheme::unix_socket, "localhost", "unix:" + path}, "/"};
}

}  // namespace

// RFC 3986, appendix B. Boost.URL's own parser refuses | or {} in a path, and ends the host
// 10.0.0.1.nip.io after the address.
UrlParts split_url(std::string_view text) {
  using namespace boost::urls::grammar;
  constexpr auto scheme = tuple_rule(token_rule(~lut_chars(":/?#")), squelch(literal_rule("://")));
  constexpr auto authority = token_rule(~lut_chars("/?#"));
  const char* at = text.data();
  const char* const end = at + text.size();
  const auto parts = *parse(at, end, tuple_rule(optional_rule(scheme), optional_rule(authority)));
  return {to_lower(get<0>(parts).value_or("")), get<1>(parts).value_or(""), {at, end}};
}

// Not Boost.URL's parse_authority(), which takes the port 99999 for 34463.
std::optional<upstream::ServerAddress> parse_authority(std::string_view text,
                                                       std::uint16_t default_port) {
  const std::string authority = to_lower(text);
  if (!http::is_authority(authority)) return std::nullopt;
  const bool is_bracketed = authority.starts_with('[');
  const std::size_t colon = authority.find(':', is_bracketed ? authority.find(']') : 0);
  const auto port =
      colon == npos ? default_port : parse_number<std::uint16_t>(authority.substr(colon + 1));
  if (!port || *port == 0) return std::nullopt;
  std::string host = authority.substr(0, colon);
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  return upstream::ServerAddress{.host = host, .port = *port, .authority = authority};
}

std::optional<Url> parse_url(std::string_view text) {
  const auto [scheme, authority, rest] = split_url(text);
  if (scheme != "http" && scheme != "https" && scheme != "h2c") return std::nullopt;
  const std::string target = (rest.starts_with('/') ? "" : "/") + std::string(rest);
  auto server = parse_authority(authority, scheme == "https" ? 443 : 80);
  if (!server || !is_target(target)) return std::nullopt;
  if (scheme != "http") server->scheme = scheme == "https" ? Scheme::https : Scheme::h2c;
  server->url = scheme + "://" + server->authority;
  return Url{*server, target};
}

std::optional<Url> read_url(Value value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  std::string_view rest = trim(*text);
  if (auto url = parse_url(rest)) return url;
  if (equals_ignoring_case(take_until(rest, ':'), "unix")) return read_unix_url(value, rest);
  if (!text->contains('@')) return value.expected("a URL such as http://127.0.0.1:9000");
  value.error("a URL takes no credentials here; an upstream's go in request_headers");
  return std::nullopt;
}

bool is_target(std::string_view text) {
  return text.starts_with('/') && std::ranges::all_of(text, [](char character) {
           return character > ' ' && character < 0x7f && character != '#';
         });
}

}  // namespace penstock::config
