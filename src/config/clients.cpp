#include "config/clients.hpp"

#include <algorithm>
#include <format>

#include "base/text.hpp"
#include "config/common.hpp"
#include "config/rates.hpp"
#include "policy/jwt.hpp"

namespace penstock::config {
namespace {

using policy::Source;

// A source that has a value of its own, which `route` and `client` do not.
std::optional<Source> read_value_source(Value value, policy::Snapshot& snapshot) {
  auto source = read_source(value, snapshot);
  if (source && (source->kind == Source::Kind::route || source->kind == Source::Kind::client)) {
    value.expected("a part of the request, such as header:X-API-Key");
  }
  return source;
}

}  // namespace

ClientReader::ClientReader(Value value, policy::Snapshot& snapshot, Findings& findings)
    : clients_(snapshot.clients), jwt_(snapshot.jwt.get()) {
  const Map map = value.map({"key", "list", "file", "unknown", "plan_from"});
  for (const Value item : map.require("key").items()) {
    clients_.key.push_back(read_value_source(item, snapshot).value_or(Source{}));
  }
  clients_.plan_from = read_value_source(map["plan_from"], snapshot);
  if (jwt_ != nullptr && clients_.plan_from && clients_.plan_from->kind == Source::Kind::jwt) {
    jwt_->plan_claim = clients_.plan_from->name;
  }
  map["unknown"].choice({"anonymous", "reject"}).into(clients_.reject_unknown);

  for (const Value item : map["list"].items()) read_client(item);
  if (const auto text = map["file"].file()) {
    file_ = std::make_unique<Document>(*map["file"].path(), *text, findings);
    const Value list(file_->root());
    if (list && !list.is_list()) {
      list.error("expected a list of clients, such as [{name: acme, keys: [...]}]");
    } else {
      for (const Value item : list.items()) read_client(item);
    }
  }
  if (!map["list"] && !map["file"] && !clients_.key.empty() &&
      std::ranges::count(clients_.key, Source::Kind::jwt, &Source::kind) == 0) {
    value.error(R"(with no "list" or "file", every caller is anonymous; )"
                R"(to count unlisted keys, give the limit per: header:NAME)");
  }
}

void ClientReader::read_client(Value value) {
  // What stands here by mistake may well be a key, so it is not repeated.
  if (!value.is_map()) return value.error("expected a client, such as {name: acme, keys: [...]}");
  const Map map =
      value.map_among_secrets({"name", "keys", "plan", "rates", "reset_day", "timezone"});
  const auto name = read_name(map.require("name"));
  if (!name) return;
  policy::Client* const client = clients_.add(*name);
  if (client == nullptr) {
    return map["name"].error(std::format("another client is already called \"{}\"", *name));
  }
  for (const Value key : map.require("keys").items()) read_key(key, *client);

  client->plan = to_lower(read_name(map["plan"]).value_or(""));
  if (!client->plan.empty() || !clients_.plan_from) {
    plans_[client->plan.empty() ? std::string(policy::default_plan) : client->plan].push_back(
        client);
  }
  if (map["rates"]) own_rates_.emplace_back(client, map["rates"]);

  const auto [position, is_new] = billing_positions_.emplace(Billing::read(map), billings_.size());
  if (is_new) billings_.push_back(position->first);
  client->billing = position->second;
}

void ClientReader::read_key(Value value, const policy::Client& client) {
  constexpr std::string_view hashed = "sha256:";
  const auto text = value.text();
  if (!text) return;
  // A secret from a file or a block scalar often ends in a line break, which no request can carry.
  std::string_view key =
      trim(std::string_view(*text).substr(0, text->find_last_not_of("\r\n") + 1));
  const bool is_hashed = starts_with_ignoring_case(key, hashed);
  key = is_hashed ? key.substr(hashed.size()) : policy::without_bearer(key);
  if (is_hashed &&
      (key.size() != 64 || key.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)) {
    return value.error("expected 64 hexadecimal digits after sha256:");
  }
  const auto check_holder = [&](const policy::Client* holder) {
    if (holder != &client)
      value.error(std::format("this key already belongs to \"{}\"", holder->name));
  };
  if (is_hashed) return check_holder(clients_.add_hashed_key(client, key));
  const std::optional<Source::Kind> only_kind = take_source_kind(key);
  if (only_kind == Source::Kind::jwt) check_issuer_prefix(value, key);
  // In the spelling that each source would give it.
  std::string plain;
  for (const Source& source : clients_.key) {
    if (only_kind && source.kind != only_kind) continue;
    policy::spell_plainly(source, key, plain);
    check_holder(clients_.add_key(client, source, plain));
  }
}

// The one kind of source that may give this key, if it is a claim or an address. Drops a "jwt:".
std::optional<Source::Kind> ClientReader::take_source_kind(std::string_view& key) const {
  using enum Source::Kind;
  const auto count = [&](Source::Kind kind) {
    return std::ranges::count(clients_.key, kind, &Source::kind);
  };
  if (count(ip) > 0 && IpAddress::parse(key)) return ip;
  if (jwt_ == nullptr || count(jwt) == 0) return std::nullopt;
  if (starts_with_ignoring_case(key, "jwt:")) {
    key.remove_prefix(4);
    return jwt;
  }
  const auto is_named = [&](const policy::JwtIssuer& issuer) {
    return issuer.prefix.ends_with('#') && key.starts_with(issuer.prefix);
  };
  const bool is_claim =
      count(jwt) == std::ssize(clients_.key) || std::ranges::any_of(jwt_->issuers, is_named);
  return is_claim ? std::optional(jwt) : std::nullopt;
}

// Without its issuer's prefix, the client would never be recognised, and would lose its plan.
void ClientReader::check_issuer_prefix(Value value, std::string_view key) const {
  const auto fits = [&](const policy::JwtIssuer& issuer) { return key.starts_with(issuer.prefix); };
  if (jwt_->issuers.empty() || std::ranges::any_of(jwt_->issuers, fits)) return;
  value.error(std::format(R"(a key from a token begins with its issuer's prefix, such as "{}")",
                          jwt_->issuers.front().prefix));
}

void ClientReader::complete(LimitReader& limits) {
  for (const auto& [client, rates] : own_rates_) {
    for (const auto& [name, key, value] : rates.entries()) {
      policy::Limit* const limit = limits.find(key);
      if (limit == nullptr) continue;
      const auto allowance =
          read_own_rate(value, *limit, limit->allowance_for(nullptr, client->plan));
      client->rates.push_back({limit, allowance.value_or(policy::Allowance{})});
      limit->varies_by_client = true;
    }
  }
  limits.complete(plans_, billings_);
}

}  // namespace penstock::config
