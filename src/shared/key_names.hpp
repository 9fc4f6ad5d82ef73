#pragma once

#include <bit>
#include <boost/algorithm/hex.hpp>
#include <format>

#include "base/digest.hpp"
#include "redis/discovery.hpp"

// The names of keys in Redis. Later releases must find what earlier ones stored, so none of this
// may change without a new format number.
//
//   PREFIX:1:LIMIT:{CALLER}     a counter
//   PREFIX:1:secret             the secret that callers' digests are keyed with
//   PREFIX:1:secret:{NUMBER}    each primary's copy of it, under the lowest number in its slots
namespace penstock::shared {

inline constexpr unsigned key_format = 1;

inline std::array<char, 32> hex_of(const Digest& digest) {
  std::array<char, 32> digits;
  boost::algorithm::hex_lower(std::bit_cast<std::array<std::uint8_t, 16>>(digest), digits.data());
  return digits;
}

inline std::string secret_key(std::string_view prefix) {
  return std::format("{}:{}:secret", prefix, key_format);
}

inline std::string secret_copy_key(std::string_view prefix, unsigned number) {
  return std::format("{}:{{{}}}", secret_key(prefix), number);
}

// What the keys of one limit's counters start with.
inline std::string counter_key_prefix(std::string_view prefix, std::string_view identity) {
  const auto digits = hex_of(fingerprint_of(identity));
  return std::format("{}:{}:{}:{{", prefix, key_format, std::string_view(digits.data(), 16));
}

// Cluster places a key by what is in its braces, so all of one caller's counters share a slot.
inline void append_counter_key(std::string& keys, std::string_view start, const Digest& caller) {
  keys.append(start).append(std::string_view(hex_of(caller))).push_back('}');
}

inline unsigned slot_of(const Digest& caller) {
  return redis::slot_of(std::string_view(hex_of(caller)));
}

inline Digest caller_digest(const Digester& digester, const Digest& fingerprint) {
  return digester({reinterpret_cast<const char*>(&fingerprint), sizeof fingerprint});
}

}  // namespace penstock::shared
