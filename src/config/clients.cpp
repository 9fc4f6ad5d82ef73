#include "config/clients.hpp"

#include <algorithm>
#include <format>

#include "base/text.hpp"
#include "config/common.hpp"
#include "config/limits.hpp"
#include "identity/jwt.hpp"

namespace penstock::config {
namespace {

using identity::KeySource;

// A source that has a value of its own, which `route` and `client` do not.
std::optional<KeySource> read_value_source(Value value, admission::Policy& policy) {
  auto source = read_source(value, policy);
  if (source &&
      (source->kind == KeySource::Kind::route || source->kind == KeySource::Kind::client)) {
    value.expected("a part of the request, such as header:X-API-Key");
  }
  return source;
}

}  // namespace

ClientReader::ClientReader(Value value, admission::Policy& policy, LoadReport& report)
    : settings_(policy.identity), jwt_(policy.identity.jwt.get()) {
  const Map map = value.map({"key", "list", "file", "unknown", "plan_from"});
  for (const Value item : map.require("key").items()) {
    settings_.client_keys.push_back(read_value_source(item, policy).value_or(KeySource{}));
  }
  settings_.plan_from = read_value_source(map["plan_from"], policy);
  if (jwt_ != nullptr && settings_.plan_from && settings_.plan_from->kind == KeySource::Kind::jwt) {
    jwt_->plan_claim = settings_.plan_from->name;
  }
  map["unknown"].choice({"anonymous", "reject"}).into(settings_.reject_unknown);

  for (const Value item : map["list"].items()) read_client(item);
  if (const auto text = map["file"].file()) {
    file_ = std::make_unique<Document>(*map["file"].path(), *text, report);
    const Value list(file_->root());
    if (list && !list.is_list()) {
      list.error("expected a list of clients, such as [{name: acme, keys: [...]}]");
    } else {
      for (const Value item : list.items()) read_client(item);
    }
  }
  if (!map["list"] && !map["file"] && !settings_.client_keys.empty() &&
      !settings_.finds_clients_by(KeySource::Kind::jwt)) {
    value.error(R"(with no "list" or "file", every caller is anonymous; )"
                R"(to count unlisted keys, give the limit per: header:NAME)");
  }
}

void ClientReader::read_client(Value value) {
  // The text may be a misplaced key, so the error does not show it.
  if (!value.is_map()) return value.error("expected a client, such as {name: acme, keys: [...]}");
  const Map map =
      value.map({"name", "keys", "plan", "rates", "reset_day", "timezone"}, /*has_secrets=*/true);
  const auto name = read_name(map.require("name"));
  if (!name) return;
  identity::Client* const client = settings_.clients.add(*name);
  if (client == nullptr) {
    return map["name"].error(std::format("another client is already called \"{}\"", *name));
  }
  for (const Value key : map.require("keys").items()) read_key(key, *client);

  client->plan = to_lower(read_name(map["plan"]).value_or(""));
  if (!client->plan.empty() || !settings_.plan_from) {
    plans_[client->plan.empty() ? std::string(identity::default_plan) : client->plan].push_back(
        client);
  }
  if (map["rates"]) client_rates_.emplace_back(client, map["rates"]);

  client->billing = read_billing_cycle(map);
}

void ClientReader::read_key(Value value, const identity::Client& client) {
  constexpr std::string_view hashed = "sha256:";
  const auto text = value.text();
  if (!text) return;
  // A secret from a file or a block scalar often ends in a line break, which no request can carry.
  std::string_view key =
      trim(std::string_view(*text).substr(0, text->find_last_not_of("\r\n") + 1));
  const bool is_hashed = starts_with_ignoring_case(key, hashed);
  key = is_hashed ? key.substr(hashed.size()) : identity::without_bearer(key);
  if (is_hashed &&
      (key.size() != 64 || key.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)) {
    return value.error("expected 64 hexadecimal digits after sha256:");
  }
  const auto check_owner = [&](const identity::Client* owner) {
    if (owner != &client)
      value.error(std::format("this key already belongs to \"{}\"", owner->name));
  };
  if (is_hashed) return check_owner(settings_.clients.add_hashed_key(client, key));
  const std::optional<KeySource::Kind> only_kind = take_source_kind(key);
  if (only_kind == KeySource::Kind::jwt) check_issuer_prefix(value, key);
  // Each source normalizes a key in its own way.
  std::string normalized;
  for (const KeySource& source : settings_.client_keys) {
    if (only_kind && source.kind != only_kind) continue;
    identity::normalize_key(source, key, normalized);
    check_owner(settings_.clients.add_key(client, source, normalized));
  }
}

// The one kind of source that may give this key, if it is a JWT claim or an address.
// Drops a leading "jwt:".
std::optional<KeySource::Kind> ClientReader::take_source_kind(std::string_view& key) const {
  using enum KeySource::Kind;
  const auto count = [&](KeySource::Kind kind) {
    return std::ranges::count(settings_.client_keys, kind, &KeySource::kind);
  };
  if (count(ip) > 0 && IpAddress::parse(key)) return ip;
  if (jwt_ == nullptr || count(jwt) == 0) return std::nullopt;
  if (starts_with_ignoring_case(key, "jwt:")) {
    key.remove_prefix(4);
    return jwt;
  }
  const auto is_named = [&](const identity::JwtIssuer& issuer) {
    return issuer.prefix.ends_with('#') && key.starts_with(issuer.prefix);
  };
  const bool is_claim = count(jwt) == std::ssize(settings_.client_keys) ||
                        std::ranges::any_of(jwt_->issuers, is_named);
  return is_claim ? std::optional(jwt) : std::nullopt;
}

// Without its issuer's prefix, the client would never be recognised, and would lose its plan.
void ClientReader::check_issuer_prefix(Value value, std::string_view key) const {
  const auto fits = [&](const identity::JwtIssuer& issuer) {
    return key.starts_with(issuer.prefix);
  };
  if (jwt_->issuers.empty() || std::ranges::any_of(jwt_->issuers, fits)) return;
  value.error(std::format(R"(a key from a token begins with its issuer's prefix, such as "{}")",
                          jwt_->issuers.front().prefix));
}

void ClientReader::complete(LimitReader& limits) {
  for (const auto& [client, rates] : client_rates_) {
    for (const auto& [name, key, value] : rates.entries()) {
      const admission::Limit* const limit = limits.find(key);
      if (limit == nullptr) continue;
      const auto allowance =
          read_client_rate(value, *limit, limit->allowance_for(nullptr, client->plan));
      settings_.clients.add_rate(*client, {limit->name, allowance.value_or(limit::Allowance{})});
    }
  }
  limits.complete(plans_);
}

}  // namespace penstock::config
