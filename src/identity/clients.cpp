#include "identity/clients.hpp"

#include "base/text.hpp"

namespace penstock::identity {

const limit::Allowance* Client::rate_for(std::string_view limit_name) const {
  const auto own = std::ranges::find(rates, limit_name, &Rate::limit_name);
  return own == rates.end() ? nullptr : &own->allowance;
}

Client* Clients::add(const std::string& name) {
  if (by_name_.contains(name)) return nullptr;
  Client& client = *clients_.emplace_back(new Client);
  client.name = name;
  by_name_.emplace(client.name, &client);
  return &client;
}

void Clients::add_rate(Client& client, Client::Rate rate) {
  limits_with_rates_.insert(rate.limit_name);
  client.rates.push_back(std::move(rate));
}

// A key with its case folded is indexed apart, so that it matches nothing where case counts. So are
// claims and addresses: they are no secrets, so sending one in a header must match nothing.
Digest Clients::digest_of(const KeySource& source, std::string_view text) const {
  Digest digest = digester_(text);
  if (source.kind == KeySource::Kind::body || source.kind == KeySource::Kind::path) digest.low += 1;
  if (source.kind == KeySource::Kind::jwt) digest.low += 2;
  if (source.kind == KeySource::Kind::ip) digest.low += 3;
  return digest;
}

const Client* Clients::add_key(const Client& client, const KeySource& source,
                               std::string_view text) {
  return by_key_.emplace(digest_of(source, text), &client).first->second;
}

const Client* Clients::add_hashed_key(const Client& client, std::string_view sha256_hex) {
  return by_hashed_key_.emplace(digester_(to_lower(sha256_hex)), &client).first->second;
}

const Client* Clients::with_key(const KeySource& source, std::string_view text) const {
  if (accepts_masked_keys && text.starts_with('*')) text = text.substr(0, text.find('.'));
  if (const auto found = by_key_.find(digest_of(source, text)); found != by_key_.end()) {
    return found->second;
  }
  if (by_hashed_key_.empty()) return nullptr;
  const auto hash = sha256_hex(text);
  const auto found = by_hashed_key_.find(digester_({hash.data(), hash.size()}));
  return found == by_hashed_key_.end() ? nullptr : found->second;
}

const Client* Clients::named(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

}  // namespace penstock::identity
