#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct evp_pkey_st;

namespace penstock::identity {

// A key that checks the signatures of tokens (RFC 7518). It is parsed once: JWT libraries take PEM
// with each token, and OpenSSL 3 spends many times longer on reading that than on the signature.
struct JwtKey {
  // A token is only ever checked with a key of its algorithm's kind, so that a public key cannot
  // be passed off as a shared secret.
  enum class Kind { secret, rsa, elliptic_curve, edwards_curve };

  Kind kind = Kind::secret;
  std::string secret;
  std::shared_ptr<evp_pkey_st> public_key;
  // Empty to try it whatever `kid` a token names.
  std::string id;

  // Every public key and certificate in the text.
  static std::vector<JwtKey> from_pem(const std::string& pem);
  // Nothing for null, or for a kind of key that signs no tokens.
  static std::optional<JwtKey> from_public_key(evp_pkey_st* key);

  // `algorithm` is a token's `alg`.
  bool supports(std::string_view algorithm) const;
  bool has_signed(std::string_view text, std::string_view algorithm,
                  std::string_view signature) const;

  bool operator==(const JwtKey& other) const;
};

// The public signing keys in a JSON Web Key Set (RFC 7517). Entries of other kinds are left out.
// Absent if the text is no such set.
std::optional<std::vector<JwtKey>> read_key_set(std::string_view text);

}  // namespace penstock::identity
