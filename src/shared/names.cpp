#include "shared/names.hpp"

#include <boost/crc.hpp>
#include <format>

#include <array>
#include <bit>

namespace penstock::shared {
namespace {

constexpr unsigned format = 1;

std::array<char, 32> hex_of(const Digest& digest) {
  std::array<char, 32> digits;
  auto* next = digits.data();
  for (const unsigned byte : std::bit_cast<std::array<std::uint8_t, 16>>(digest)) {
    *next++ = "0123456789abcdef"[byte / 16];
    *next++ = "0123456789abcdef"[byte % 16];
  }
  return digits;
}

}  // namespace

std::string secret_name(std::string_view prefix) {
  return std::format("{}:{}:secret", prefix, format);
}

std::string secret_copy_name(std::string_view prefix, unsigned number) {
  return std::format("{}:{}:secret:{{{}}}", prefix, format, number);
}

std::string limit_stem(std::string_view prefix, std::string_view identity) {
  const auto digits = hex_of(fingerprint_of(identity));
  return std::format("{}:{}:{}:{{", prefix, format, std::string_view(digits.data(), 16));
}

void append_counter_name(std::string& names, std::string_view stem, const Digest& caller) {
  const auto digits = hex_of(caller);
  names.append(stem).append(digits.data(), digits.size()).push_back('}');
}

Digest caller_digest(const Digester& digester, const Digest& fingerprint) {
  return digester({reinterpret_cast<const char*>(&fingerprint), sizeof fingerprint});
}

unsigned slot_of(std::string_view name) {
  if (name.ends_with('}')) {
    name.remove_suffix(1);
    name.remove_prefix(name.find('{') + 1);
  }
  boost::crc_optimal<16, 0x1021> xmodem;
  xmodem.process_bytes(name.data(), name.size());
  return xmodem.checksum() % redis::slot_count;
}

unsigned slot_of(const Digest& caller) {
  const auto digits = hex_of(caller);
  return slot_of({digits.data(), digits.size()});
}

}  // namespace penstock::shared
