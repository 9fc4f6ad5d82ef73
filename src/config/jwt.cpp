#include <algorithm>
#include <format>

#include "config/common.hpp"
#include "config/sections.hpp"
#include "config/upstreams.hpp"
#include "identity/jwt.hpp"

namespace penstock::config {
namespace {

using identity::JwtIssuer;
using identity::JwtKey;
using identity::KeySource;

// RFC 7518, section 3.2. Whoever has one token can try short secrets against it, offline.
constexpr std::size_t min_secret_size = 32;

void add_secret(Value value, std::vector<JwtKey>& keys) {
  const auto secret = value.text();
  if (!secret) return;
  if (secret->contains("-----BEGIN")) {
    value.error(R"(this is a PEM key; give it as "public_key")");
  } else if (secret->size() < min_secret_size) {
    value.error(std::format(
        "a secret under {} bytes can be guessed from one token; `openssl rand -hex 32` makes a "
        "good one",
        min_secret_size));
  }
  keys.push_back({JwtKey::Kind::secret, *secret});
}

void add_public_keys(Value value, std::vector<JwtKey>& keys) {
  const auto text = value.text();
  if (!text) return;
  const auto pem = text->contains("-----BEGIN") ? text : value.file();
  if (!pem) return;
  const std::vector<JwtKey> found = JwtKey::from_pem(*pem);
  if (found.empty()) {
    value.error("expected a public key or a certificate, RSA, EC or Ed25519, in PEM");
  }
  keys.append_range(found);
}

void read_signing_keys(Value value, const Map& map, JwtIssuer& issuer,
                       std::vector<upstream::FetchUrl>& key_sets,
                       std::shared_ptr<const tls::ClientContext>& default_tls) {
  if (map["jwks_url"]) {
    if (const auto url = read_key_set_url(map["jwks_url"], default_tls)) {
      issuer.key_set = std::ranges::find(key_sets, *url) - key_sets.begin();
      if (issuer.key_set == key_sets.size()) key_sets.push_back(*url);
    }
    for (const auto* key : {"secret", "public_key"}) {
      map.forbid(key, R"(cannot stand beside "jwks_url")");
    }
  } else if (map && map["secret"].items().empty() && map["public_key"].items().empty()) {
    value.error(R"("jwt" needs a "secret", a "public_key" or a "jwks_url")");
  }
  std::vector<JwtKey> keys;
  for (const Value item : map["secret"].items()) add_secret(item, keys);
  for (const Value item : map["public_key"].items()) add_public_keys(item, keys);
  issuer.keys = std::make_shared<const std::vector<JwtKey>>(std::move(keys));
}

std::vector<std::string> read_audiences(const Map& map) {
  const Value value = map["audience"];
  if (value.is("any")) return {};
  if (map["jwks_url"] && value.items().empty() && !map.has_unknown_key()) {
    map["jwks_url"].error(
        R"(with no "audience", this accepts the tokens that the issuer gives to any other )"
        R"(application; name this API's audience, or write "audience: any")");
  }
  return {std::from_range, std::views::values(value.texts())};
}

// In a list the name is required, since a token's keys are found by it.
void read_issuer_name(const Map& map, bool is_listed, std::deque<JwtIssuer>& issuers) {
  JwtIssuer& issuer = issuers.back();
  (is_listed ? map.require("issuer") : map["issuer"]).text().into(issuer.name);
  if (issuer.name && std::ranges::count(issuers, issuer.name, &JwtIssuer::name) > 1) {
    map["issuer"].error("this issuer is listed twice");
  }
  if (const Value prefix = map["prefix"]) {
    issuer.prefix = prefix.is_empty() ? "" : read_name(prefix).value_or("");
  } else if (is_listed) {
    issuer.prefix = issuer.name.value_or("") + "#";
  }
}

KeySource read_token_source(Value value, admission::Policy& policy) {
  using enum KeySource::Kind;
  const KeySource source = read_source(value, policy).value_or(KeySource{header, "Authorization"});
  if (source.kind != header && source.kind != cookie && source.kind != query) {
    value.expected("header:NAME, cookie:NAME or query:NAME");
  }
  return source;
}

}  // namespace

void read_jwt(Value value, admission::Policy& policy, std::vector<upstream::FetchUrl>& key_sets) {
  if (!value) return;
  policy.identity.jwt = std::make_shared<identity::JwtVerifier>();
  const std::vector<Value> items = value.items();
  if (items.empty() || items.size() > identity::JwtVerifier::max_issuers) {
    return value.error("a list of issuers has 1 to 100 of them");
  }
  std::shared_ptr<const tls::ClientContext> default_tls;
  for (const Value item : items) {
    const Map map =
        item.map({"secret", "public_key", "jwks_url", "issuer", "audience", "prefix", "from"});
    JwtIssuer& issuer = policy.identity.jwt->issuers.emplace_back();
    read_issuer_name(map, value.is_list(), policy.identity.jwt->issuers);
    read_signing_keys(item, map, issuer, key_sets, default_tls);
    issuer.audiences = read_audiences(map);

    const KeySource from = read_token_source(map["from"], policy);
    if (policy.identity.jwt->issuers.size() == 1) policy.identity.jwt_from = from;
    if (from.text() != policy.identity.jwt_from.text()) {
      item.error(R"("from" must be the same for every issuer)");
    }
  }
}

}  // namespace penstock::config
