#pragma once

#include <optional>
#include <string>

#include "base/ip.hpp"
#include "identity/clients.hpp"

namespace penstock::identity {

// A short name for a key that gives nothing of it away: some bits of its keyed digest.
struct KeyHandle {
  static constexpr std::uint64_t mask = (1ULL << 48) - 1;

  static KeyHandle of(const Digest& key) { return {key.high & mask}; }
  static std::optional<KeyHandle> parse(std::string_view text);
  // "key-1a2b3c4d5e6f"
  std::string text() const;

  friend bool operator==(const KeyHandle&, const KeyHandle&) = default;

  std::uint64_t bits = 0;
};

// Whose counter a request is charged to, as far as that may be shown.
struct KeyLabel {
  enum class Kind { everyone, client, address, secret };

  Kind kind = Kind::everyone;
  const Client* client = nullptr;
  IpRange addresses;
  // A part of the key was absent, and the limit's `missing` applied.
  bool key_was_missing = false;

  // "all", a client's name, an address, or the key's handle.
  std::string text(const Digest& key) const;
};

}  // namespace penstock::identity
