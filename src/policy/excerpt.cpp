#include "policy/excerpt.hpp"

namespace penstock::policy {

template <class Part>
const Part* Excerpt::Copies<Part>::keep(const Part* original, const auto& trim) {
  if (original == nullptr) return nullptr;
  const auto [entry, is_new] = by_original.try_emplace(original, *original);
  if (is_new) {
    trim(entry->second, originals.size());
    originals.push_back(original);
  }
  return &entry->second;
}

Excerpt::Excerpt(const Snapshot& whole) {
  snapshot_.sends_ietf_fields = whole.sends_ietf_fields;
  snapshot_.sends_x_ratelimit_fields = whole.sends_x_ratelimit_fields;
}

const Route* Excerpt::keep(const Route* route) {
  return routes_.keep(route, [](Route& copy, std::size_t position) {
    copy.position = copy.upstream = position;
    copy.limits = std::vector<LimitUse>();
    copy.exempt_addresses = std::vector<IpRange>();
    copy.exempt_clients = std::vector<const Client*>();
  });
}

const Client* Excerpt::keep(const Client* client) {
  return clients_.keep(client, [](Client& copy, std::size_t /*position*/) { copy.rates.clear(); });
}

void Excerpt::keep(Charge& charge) {
  charge.limit = limits_.keep(charge.limit, [](Limit& copy, std::size_t position) {
    copy.position = position;
    copy.plans.clear();
  });
  charge.terms = terms_.keep(charge.terms, [](Terms& /*copy*/, std::size_t /*position*/) {});
  charge.route = keep(charge.route);
  charge.holder.client = keep(charge.holder.client);
  charge.payer = keep(charge.payer);
  charge.plan = *plans_.emplace(charge.plan).first;
}

}  // namespace penstock::policy
