#include "config/url.hpp"

#include <sys/un.h>

#include <algorithm>

#include "base/text.hpp"
#include "http/request_check.hpp"

namespace penstock::config {
namespace {

using upstream::Scheme;

std::optional<Scheme> parse_scheme(std::string_view name) {
  if (name == "http") return Scheme::http;
  if (name == "https") return Scheme::https;
  if (name == "h2c") return Scheme::h2c;
  return std::nullopt;
}

std::optional<Url> read_unix_url(Value value, std::string_view rest) {
  if (rest.starts_with("//")) rest.remove_prefix(2);
  const std::string path = value.resolve(std::string(rest));
  if (rest.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) {
    value.expected("unix: and a socket's path, of at most 107 bytes");
    return std::nullopt;
  }
  return Url{{path, 0, Scheme::unix_socket, "localhost", "unix:" + path}, "/"};
}

}  // namespace

std::optional<upstream::ServerAddress> parse_authority(std::string_view text,
                                                       std::uint16_t usual_port) {
  const std::string authority = to_lower(text);
  if (!http::is_authority(authority)) return std::nullopt;
  const bool is_bracketed = authority.starts_with('[');
  const std::size_t colon = authority.find(':', is_bracketed ? authority.find(']') : 0);
  const auto port =
      colon == npos ? usual_port : parse_number<std::uint16_t>(authority.substr(colon + 1));
  if (!port || *port == 0) return std::nullopt;
  std::string host = authority.substr(0, colon);
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  return upstream::ServerAddress{.host = host, .port = *port, .authority = authority};
}

std::optional<Url> parse_url(std::string_view text) {
  std::string_view rest = text;
  const std::string scheme_name = to_lower(take_until(rest, ':'));
  const auto scheme = parse_scheme(scheme_name);
  if (!scheme || !rest.starts_with("//")) return std::nullopt;
  rest.remove_prefix(2);
  const std::string authority = to_lower(rest.substr(0, rest.find_first_of("/?#")));
  rest.remove_prefix(authority.size());
  const std::string target = (rest.starts_with('/') ? "" : "/") + std::string(rest);
  auto server = parse_authority(authority, scheme == Scheme::https ? 443 : 80);
  if (!server || !is_target(target)) return std::nullopt;
  server->scheme = *scheme;
  server->url = scheme_name + "://" + authority;
  return Url{*server, target};
}

std::optional<Url> read_url(Value value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  std::string_view rest = trim(*text);
  if (auto url = parse_url(rest)) return url;
  if (equals_ignoring_case(take_until(rest, ':'), "unix")) return read_unix_url(value, rest);
  if (text->contains('@')) {
    value.error("a URL takes no credentials here; an upstream's go in request_headers");
  } else {
    value.expected("a URL such as http://127.0.0.1:9000");
  }
  return std::nullopt;
}

bool is_target(std::string_view text) {
  return text.starts_with('/') && std::ranges::all_of(text, [](char letter) {
           return letter > ' ' && letter < 0x7f && letter != '#';
         });
}

}  // namespace penstock::config
