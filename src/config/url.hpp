#pragma once

#include <optional>
#include <string>

#include "config/value.hpp"
#include "upstream/settings.hpp"

namespace penstock::config {

// "SCHEME://AUTHORITY" and what follows it, unchecked and not decoded.
struct UrlParts {
  // In lower case; empty if the text has none.
  std::string scheme;
  std::string_view authority;
  // The path, query and fragment.
  std::string_view rest;
};

UrlParts split_url(std::string_view text);

struct Url {
  upstream::ServerAddress server;
  // The path and query; "/" if the URL has none.
  std::string target;
};

// Takes http://, https://, h2c:// and unix:PATH.
std::optional<Url> read_url(Value value);

// The same without unix:, for a URL that is not in the config.
std::optional<Url> parse_url(std::string_view text);

// Takes HOST or HOST:PORT.
std::optional<upstream::ServerAddress> parse_authority(std::string_view text,
                                                       std::uint16_t default_port);

// Whether the text can stand in a request line, as a path and query.
bool is_target(std::string_view text);

}  // namespace penstock::config
