#include "base/digest.hpp"

#include <sodium.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace penstock {
namespace {

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::array<unsigned char, crypto_hash_sha256_BYTES> sha256(std::string_view text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash;
  crypto_hash_sha256(hash.data(), bytes_of(text), text.size());
  return hash;
}

}  // namespace

Digester::Digester() {
  if (sodium_init() < 0) throw std::runtime_error("the system has no source of random numbers");
  randombytes_buf(secret_.data(), secret_.size());
}

Digest Digester::operator()(std::string_view text) const {
  std::array<unsigned char, crypto_shorthash_siphashx24_BYTES> hash;
  crypto_shorthash_siphashx24(hash.data(), bytes_of(text), text.size(), secret_.data());
  return std::bit_cast<Digest>(hash);
}

Digest Digester::scramble(const Digest& digest) const {
  const auto bytes = std::bit_cast<std::array<char, sizeof(digest.low)>>(digest.low);
  return {digest.high ^ (*this)({bytes.data(), bytes.size()}).high, digest.low};
}

Digest fingerprint_of(std::string_view text) {
  std::array<unsigned char, sizeof(Digest)> hash;
  crypto_generichash_blake2b(hash.data(), hash.size(), bytes_of(text), text.size(), nullptr, 0);
  return std::bit_cast<Digest>(hash);
}

std::array<char, 64> sha256_hex(std::string_view text) {
  const auto hash = sha256(text);
  std::array<char, 65> terminated;
  sodium_bin2hex(terminated.data(), terminated.size(), hash.data(), hash.size());
  std::array<char, 64> digits;
  std::copy_n(terminated.begin(), digits.size(), digits.begin());
  return digits;
}

std::string sha256_base64(std::string_view text) {
  const auto hash = sha256(text);
  std::array<char, 64> terminated;
  return sodium_bin2base64(terminated.data(), terminated.size(), hash.data(), hash.size(),
                           sodium_base64_VARIANT_ORIGINAL);
}

std::optional<std::string> decode_base64url(std::string_view text) {
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(),
                        text.size(), "=", &size, nullptr,
                        sodium_base64_VARIANT_URLSAFE_NO_PADDING) != 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace penstock
