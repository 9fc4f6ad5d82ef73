#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "identity/key_source.hpp"
#include "limit/calendar.hpp"
#include "limit/rule.hpp"

namespace penstock::identity {

inline constexpr std::string_view anonymous_plan = "anonymous";
inline constexpr std::string_view default_plan = "default";

// A caller that is known by name. It points into no config, and routes know it only by its name, so
// either can change without the other.
struct Client : boost::intrusive_ref_counter<Client> {
  struct Rate {
    std::string limit_name;
    limit::Allowance allowance;
  };

  std::string name;
  // Lower case; empty when it names none.
  std::string plan;
  // Its own, in place of its plan's. Added through Clients::add_rate().
  std::vector<Rate> rates;
  limit::BillingCycle billing;

  // Null unless it has its own for that limit.
  const limit::Allowance* rate_for(std::string_view limit_name) const {
    const auto own = std::ranges::find(rates, limit_name, &Rate::limit_name);
    return own == rates.end() ? nullptr : &own->allowance;
  }
};

// Keeps a client alive after it has left its list.
using ClientRef = boost::intrusive_ptr<const Client>;

// The listed clients, by name and by key.
class Clients {
 public:
  // Null if the name is taken.
  Client* add(const std::string& name) {
    if (by_name_.contains(name)) return nullptr;
    Client& client = *clients_.emplace_back(new Client);
    client.name = name;
    by_name_.emplace(client.name, &client);
    return &client;
  }

  void add_rate(Client& client, Client::Rate rate) {
    limits_with_rates_.insert(rate.limit_name);
    client.rates.push_back(std::move(rate));
  }

  // Each returns the client that has the key from now on: an earlier one, if it is taken.
  const Client* add_key(const Client& client, const KeySource& source, std::string_view text) {
    return by_key_.emplace(digest_of(source, text), &client).first->second;
  }

  const Client* add_hashed_key(const Client& client, std::string_view sha256_hex) {
    return by_hashed_key_.emplace(digester_(to_lower(sha256_hex)), &client).first->second;
  }

  const Client* with_key(const KeySource& source, std::string_view text) const {
    if (accepts_masked_keys && text.starts_with('*')) text = text.substr(0, text.find('.'));
    if (const auto found = by_key_.find(digest_of(source, text)); found != by_key_.end()) {
      return found->second;
    }
    if (by_hashed_key_.empty()) return nullptr;
    const auto hash = sha256_hex(text);
    const auto found = by_hashed_key_.find(digester_({hash.data(), hash.size()}));
    return found == by_hashed_key_.end() ? nullptr : found->second;
  }

  const Client* named(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  // Whether any of them has a rate of its own for that limit.
  bool has_rates_for(const std::string& limit_name) const {
    return limits_with_rates_.contains(limit_name);
  }
  const std::vector<boost::intrusive_ptr<Client>>& all() const { return clients_; }

  // In a replay: a key that a log gives as *CLIENT.KEY is found by its first part.
  bool accepts_masked_keys = false;

 private:
  using Index = std::unordered_map<Digest, const Client*, Digest::Hash>;

  // Only headers, queries and cookies share their keys. A key from any other kind of source has its
  // case folded or is no secret, so sending it in a header must match nothing.
  Digest digest_of(const KeySource& source, std::string_view text) const {
    using enum KeySource::Kind;
    const KeySource::Kind kind = source.kind == path ? body : source.kind;
    Digest digest = digester_(text);
    if (kind != header && kind != query && kind != cookie)
      digest.low += 1 + std::to_underlying(kind);
    return digest;
  }

  std::vector<boost::intrusive_ptr<Client>> clients_;
  std::unordered_map<std::string_view, const Client*> by_name_;
  std::set<std::string> limits_with_rates_;
  // Keys are looked up by digest, so that the time it takes tells nothing about them.
  Digester digester_;
  Index by_key_;
  Index by_hashed_key_;
};

}  // namespace penstock::identity
