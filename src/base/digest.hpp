#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

// A hash that replaces a key wherever the key itself must not be stored.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  friend bool operator==(const Digest&, const Digest&) = default;

  struct Hash {
    std::size_t operator()(const Digest& digest) const noexcept { return digest.high; }
  };
};

// Makes keyed digests (SipHash): without the secret, nobody can choose keys that collide.
class Digester {
 public:
  using Key = std::array<std::uint8_t, 16>;

  // With a new, random secret.
  Digester();
  explicit Digester(const Key& secret) : secret_(secret) {}

  Digest operator()(std::string_view text) const;
  // Makes the high half of an unkeyed digest as unpredictable as a keyed one. Doing it again
  // undoes it.
  Digest scramble(const Digest& digest) const;
  const Key& secret() const { return secret_; }

 private:
  Key secret_{};
};

// An unkeyed, collision-resistant hash (BLAKE2b), the same in every process. Anyone can test a
// guess against it, so the fingerprint of a key must not leave the process.
Digest fingerprint_of(std::string_view text);

// As 64 lower-case hexadecimal digits.
std::array<char, 64> sha256_hex(std::string_view text);
std::string sha256_base64(std::string_view text);

// With or without padding.
std::optional<std::string> decode_base64url(std::string_view text);

}  // namespace penstock
