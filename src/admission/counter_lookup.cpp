#include "admission/counter_lookup.hpp"

namespace penstock::admission {
namespace {

using identity::Client;
using identity::KeyLabel;
using identity::KeySource;

// Labels show a network as 2001:db8::/64.
std::optional<IpAddress> address_in(std::string_view word) {
  return IpRange::parse(word).transform([](const IpRange& range) { return range.first; });
}

// Turns words into the parts that a request would have brought, and notes what they tell.
struct WordReader {
  std::optional<KeyPart> read(const KeySource& source, const std::string& word) {
    if (source.kind == KeySource::Kind::ip) return address_in(word);
    if (source.kind == KeySource::Kind::route) {
      const auto route = std::ranges::find(policy.routes, info.route = word, &Route::name);
      return route == policy.routes.end() ? std::nullopt : std::optional<KeyPart>(&*route);
    }
    if ((meaning == WordMeaning::missing_part || word.empty()) && can_mean_missing(word)) {
      if (source.kind == KeySource::Kind::client) info.plan = identity::anonymous_plan;
      return MissingPart{address_in(word).value_or(IpAddress())};
    }
    if (word.empty()) return std::nullopt;
    if (source.kind == KeySource::Kind::client) return read_client(word);
    if (const Client* const owner = client_with_key(source, word)) info.rate_owner = owner->name;
    return std::string_view(normalized);
  }

  bool can_mean_missing(const std::string& word) const {
    if (limit.falls_back_on_address()) return address_in(word).has_value();
    return word.empty() || (word == "all" && limit.missing == Missing::shared);
  }

  std::optional<KeyPart> read_client(const std::string& word) {
    const identity::IdentitySettings& settings = policy.identity;
    const Client* client = settings.clients.named(word);
    for (const KeySource& source : settings.client_keys) {
      if (client == nullptr) client = client_with_key(source, word);
    }
    if (client == nullptr && !settings.finds_clients_by(KeySource::Kind::jwt)) return std::nullopt;
    if (!settings.plan_from) info.plan = identity::default_plan;
    if (client != nullptr) info.client = info.rate_owner = client->name;
    return identity::KeyOwner{client, word};
  }

  const Client* client_with_key(const KeySource& source, std::string_view word) {
    normalize_key(source, word, normalized);
    return policy.identity.clients.with_key(source, normalized);
  }

  const Policy& policy;
  const Limit& limit;
  WordMeaning meaning;
  KeyInfo info;
  std::string normalized;
};

// By today's config, for the client and the plan that the key last came with.
std::optional<limit::Allowance> find_allowance(const Policy& policy, const Limit& limit,
                                               const KeyInfo& info) {
  if (!policy.varies_by_client(limit)) return limit.allowance;
  const Client* const client = policy.identity.clients.named(info.rate_owner);
  if (client != nullptr && (!client->plan.empty() || !policy.identity.plan_from)) {
    return limit.allowance_for(client, client->plan);
  }
  if (info.plan.empty()) return std::nullopt;
  return limit.allowance_for(client, info.plan);
}

}  // namespace

std::optional<KeyInfo> parse_key_words(const Policy& policy, const Limit& limit,
                                       std::span<const std::string> words, WordMeaning meaning) {
  WordReader reader{policy, limit, meaning};
  const auto key = KeyBuilder().build(policy, limit, [&](const KeySource& source) {
    return reader.read(source, words[source.written_index]);
  });
  if (!key) return std::nullopt;
  reader.info.key = key->digest;
  reader.info.kind = key->label.kind;
  reader.info.addresses = key->label.addresses;
  return reader.info;
}

NamedCounter find_counter(const Policy& policy, const Limit& limit, const KeyInfo& info) {
  KeyLabel label{info.kind, policy.identity.clients.named(info.client), info.addresses};
  // A reload has taken the client off the list.
  if (label.kind == KeyLabel::Kind::client && label.client == nullptr) {
    label.kind = KeyLabel::Kind::secret;
  }
  const auto allowance = find_allowance(policy, limit, info);
  NamedCounter counter{
      make_check(policy, limit, CounterKey::of(policy, limit, info.key, label),
                 allowance.value_or(limit.allowance_for(nullptr, identity::anonymous_plan))),
      key_word(limit, label, info.route, info.key), label.text(info.key), allowance.has_value()};
  // An operator is told that the store is down, even of a dry run.
  counter.check.dry_run = false;
  if (limit::is_overflow_key(info.key)) {
    counter.name = "several, past max_keys";
    counter.check.never_overflows = true;
  } else if (!info.route.empty()) {
    counter.name = (limit.per.size() == 1 ? "" : counter.name + " on ") + info.route;
  }
  return counter;
}

}  // namespace penstock::admission
