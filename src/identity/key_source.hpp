#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace penstock::identity {

// Where one part of a key comes from.
struct KeySource {
  // A kind that takes a name has a row in key_source.cpp, and is read in Caller::find_values().
  enum class Kind : char { route, ip, client, header, query, cookie, path, jwt, body };

  Kind kind = Kind::ip;
  // What follows the colon. Lower case for a body field.
  std::string name;
  unsigned ipv4_bits = 32;
  unsigned ipv6_bits = 64;
  // Where it was written in `per`, which is kept sorted.
  std::size_t written_index = 0;

  static std::optional<KeySource> parse(std::string_view text);
  // All that parse() takes: "route, ip, ... or body:FIELD".
  static std::string syntax();

  bool can_be_absent() const {
    return kind != Kind::ip && kind != Kind::route && kind != Kind::path;
  }
  // As `per` has it. Counters are saved under this text.
  std::string text() const;
  // "X-API-Key header"
  std::string describe() const;
};

std::string_view without_bearer(std::string_view value);

// Makes one form of all those that a server would take for the same value of this source.
void normalize_key(const KeySource& source, std::string_view value, std::string& normalized);

}  // namespace penstock::identity
