#include "identity/jwt.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/digest.hpp"
#include "base/text.hpp"

namespace penstock::identity {
namespace {

namespace json = boost::json;

// The issuer's clock is not ours: a token must not fail for having just been made.
constexpr Duration clock_leeway = std::chrono::seconds(60);
// Anyone can make up tokens that name no key, and a published set may have a hundred.
constexpr std::size_t max_keys_tried = 8;

// The JSON object in one of a token's parts; empty if there is none.
json::object decode_part(std::string_view part) {
  boost::system::error_code error;
  json::value value = json::parse(decode_base64url(part).value_or(""), error);
  return value.is_object() ? std::move(value.get_object()) : json::object();
}

std::string text_of(const json::value* value) {
  if (value == nullptr || value->is_null()) return {};
  return value->is_string() ? std::string(value->get_string()) : json::serialize(*value);
}

// A name with dots is a claim of that name, such as a URL, or else a path into nested ones.
const json::value* find_claim(const json::object& claims, std::string_view name) {
  if (const json::value* whole = claims.if_contains(name)) return whole;
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    const json::value* const outer = claims.if_contains(name.substr(0, dot));
    if (outer != nullptr && outer->is_object()) {
      return find_claim(outer->get_object(), name.substr(dot + 1));
    }
  }
  return nullptr;
}

bool names_audience(const json::value* named, const std::vector<std::string>& audiences) {
  if (named != nullptr && named->is_array()) {
    return std::ranges::any_of(named->get_array(), [&](const json::value& one) {
      return names_audience(&one, audiences);
    });
  }
  return std::ranges::find(audiences, text_of(named)) != audiences.end();
}

// Leaves `time` alone if the claim is absent. Returns false if it is not a number.
bool read_time(const json::value* claim, WallTime& time, Duration shift) {
  if (claim == nullptr) return true;
  if (!claim->is_number()) return false;
  const std::chrono::duration<double> seconds(std::clamp(claim->to_number<double>(), 0.0, 9e9));
  time = WallTime(std::chrono::duration_cast<Duration>(seconds) + shift);
  return true;
}

std::vector<std::string> plans_in(const json::value* claim) {
  if (claim == nullptr) return {};
  const std::span<const json::value> names =
      claim->is_array() ? std::span<const json::value>(claim->get_array()) : std::span(claim, 1);
  std::vector<std::string> plans;
  for (const json::value& name : names) {
    if (const std::string plan = text_of(&name); !plan.empty()) plans.push_back(to_lower(plan));
  }
  return plans;
}

// Null if there is none, or if the token is for another audience.
const JwtIssuer* find_issuer(const std::deque<JwtIssuer>& issuers, const json::object& payload) {
  const std::string named = text_of(payload.if_contains("iss"));
  const auto issuer = std::ranges::find_if(
      issuers, [&](const JwtIssuer& one) { return !one.name || one.name == named; });
  if (issuer == issuers.end()) return nullptr;
  const bool is_for_us =
      issuer->audiences.empty() || names_audience(payload.if_contains("aud"), issuer->audiences);
  return is_for_us ? &*issuer : nullptr;
}

// Empty if the claim is, or if it starts with another issuer's prefix to pass for that one's user.
std::string key_of(const std::string& claim, const JwtIssuer& issuer,
                   const std::deque<JwtIssuer>& issuers) {
  const std::string key = issuer.prefix + claim;
  const auto belongs_to = [&](const JwtIssuer& other) {
    return other.prefix.size() > issuer.prefix.size() && key.starts_with(other.prefix);
  };
  return claim.empty() || std::ranges::any_of(issuers, belongs_to) ? "" : key;
}

bool is_signed(std::string_view token, const json::object& header,
               const std::vector<JwtKey>& keys) {
  const std::string algorithm = text_of(header.if_contains("alg"));
  const std::string key_id = text_of(header.if_contains("kid"));
  const std::size_t last_dot = token.rfind('.');
  const std::string signature = decode_base64url(token.substr(last_dot + 1)).value_or("");
  std::size_t guesses = 0;
  return std::ranges::any_of(keys, [&](const JwtKey& key) {
    return key.supports(algorithm) &&
           (key.id.empty() || key.id == key_id ||
            (key_id.empty() && ++guesses <= max_keys_tried)) &&
           key.has_signed(token.substr(0, last_dot), algorithm, signature);
  });
}

// A token with long claims counts as several, so that the cache is bounded in bytes too.
std::size_t weight_of(const JwtVerifier::Result& result) {
  if (!result) return 1;
  std::size_t bytes = 0;
  for (const auto* texts : {&result->values, &result->plans}) {
    for (const std::string& text : *texts) bytes += sizeof(std::string) + text.size();
  }
  return 1 + bytes / 256;
}

std::uint64_t new_version() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

JwtVerifier::JwtVerifier() : version_(new_version()) {}

void JwtVerifier::set_keys(std::size_t key_set, const std::vector<JwtKey>& keys) {
  const auto shared = std::make_shared<const std::vector<JwtKey>>(keys);
  const std::lock_guard lock(mutex_);
  for (JwtIssuer& issuer : issuers) {
    if (issuer.key_set == key_set) issuer.keys = shared;
  }
  version_ = new_version();
}

bool JwtVerifier::take_new_keys_hint(std::size_t key_set) {
  bool is_seen = false;
  for (const JwtIssuer& issuer : issuers) {
    if (issuer.key_set == key_set) is_seen |= issuer.may_have_new_keys.exchange(false);
  }
  return is_seen;
}

std::shared_ptr<const std::vector<JwtKey>> JwtVerifier::keys_of(const JwtIssuer& issuer) const {
  const std::lock_guard lock(mutex_);
  return issuer.keys;
}

JwtVerifier::Result JwtVerifier::verify(std::string_view token) const {
  constexpr std::unexpected<const JwtIssuer*> refused(nullptr);
  if (token.size() > max_token_size || std::ranges::count(token, '.') != 2) return refused;
  std::string_view parts = token;
  const json::object header = decode_part(take_until(parts, '.'));
  const json::object payload = decode_part(take_until(parts, '.'));
  // `crit` lists extensions that must be understood (RFC 7515, section 4.1.11), and none is.
  if (header.contains("crit")) return refused;

  JwtClaims claims;
  const JwtIssuer* const issuer = find_issuer(issuers, payload);
  if (issuer == nullptr ||
      !read_time(payload.if_contains("nbf"), claims.valid_from, -clock_leeway) ||
      !read_time(payload.if_contains("exp"), claims.valid_until, {})) {
    return refused;
  }
  if (!is_signed(token, header, *keys_of(*issuer))) return std::unexpected(issuer);

  for (const std::string& name : claim_names) {
    claims.values.push_back(key_of(text_of(find_claim(payload, name)), *issuer, issuers));
  }
  if (plan_claim) claims.plans = plans_in(find_claim(payload, *plan_claim));
  return claims;
}

const JwtClaims* JwtCache::claims_of(const JwtVerifier& verifier, std::string_view token,
                                     WallTime now) {
  // Results under other keys are never found again, and leave as they grow old.
  Digest digest = digester_(token);
  digest.low += verifier.version();
  auto known = tokens_.find(digest);
  if (known == tokens_.end()) {
    JwtVerifier::Result result = verifier.verify(token);
    weight_ += weight_of(result);
    for (; weight_ > max_tokens && !order_.empty(); order_.pop_front()) {
      weight_ -= weight_of(tokens_.extract(order_.front()).mapped());
    }
    order_.push_back(digest);
    known = tokens_.emplace(digest, std::move(result)).first;
  }
  const JwtVerifier::Result& claims = known->second;
  // On a cache hit too, since its key may be published only after the next fetch.
  if (!claims && claims.error() != nullptr) claims.error()->may_have_new_keys = true;
  return claims && now >= claims->valid_from && now < claims->valid_until ? &*claims : nullptr;
}

}  // namespace penstock::identity
