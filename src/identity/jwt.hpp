#pragma once

#include <atomic>
#include <deque>
#include <expected>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/digest.hpp"
#include "base/time.hpp"
#include "identity/jwt_key.hpp"

namespace penstock::identity {

// What a token with a good signature, issuer and audience says.
struct JwtClaims {
  WallTime valid_from = WallTime::min();
  WallTime valid_until = WallTime::max();
  // The claims that the config reads, as text, in the order of JwtVerifier::claim_names.
  std::vector<std::string> values;
  // What JwtVerifier::plan_claim names or lists, in lower case.
  std::vector<std::string> plans;
};

// One source of tokens, and the keys that it signs them with.
struct JwtIssuer {
  // What `iss` must be; absent for anything.
  std::optional<std::string> name;
  // A token must name one of them, if there are any.
  std::vector<std::string> audiences;
  // Goes before each claim that is read as a key: two issuers may each have a user 42.
  std::string prefix;
  // Which of the config's `jwks_url`s publishes its keys.
  std::optional<std::size_t> key_set;

  // Under the verifier's lock, once requests can see it.
  std::shared_ptr<const std::vector<JwtKey>> keys = std::make_shared<std::vector<JwtKey>>();
  // One of its tokens has been refused that newer keys might verify.
  mutable std::atomic<bool> may_have_new_keys = false;
};

// Set up as the config loads; from then on only the published keys change, from any thread.
class JwtVerifier {
 public:
  static constexpr std::size_t max_token_size = 16 * 1024;
  static constexpr std::size_t max_issuers = 100;

  // For a token that is refused: its issuer if only the signature failed, and otherwise null.
  using Result = std::expected<JwtClaims, const JwtIssuer*>;

  JwtVerifier();

  std::deque<JwtIssuer> issuers;
  std::vector<std::string> claim_names;
  std::optional<std::string> plan_claim;

  Result verify(std::string_view token) const;

  // Replaces the keys of every issuer that has this `key_set`.
  void set_keys(std::size_t key_set, const std::vector<JwtKey>& keys);
  // Whether one of those may have new keys, going by the tokens since the last call.
  bool take_new_keys_hint(std::size_t key_set);
  // Differs between verifiers, and after each set_keys().
  std::uint64_t version() const { return version_; }

 private:
  std::shared_ptr<const std::vector<JwtKey>> keys_of(const JwtIssuer& issuer) const;

  mutable std::mutex mutex_;
  std::atomic<std::uint64_t> version_;
};

// One worker's cache of tokens, since a signature takes far longer to check than a request does
// to forward.
class JwtCache {
 public:
  static constexpr std::size_t max_tokens = 50'000;

  // Null unless the token is good now. Holds until the next call.
  const JwtClaims* claims_of(const JwtVerifier& verifier, std::string_view token, WallTime now);

 private:
  Digester digester_;
  std::unordered_map<Digest, JwtVerifier::Result, Digest::Hash> tokens_;
  // The tokens' digests, oldest first.
  std::deque<Digest> order_;
  std::size_t weight_ = 0;
};

}  // namespace penstock::identity
