#include "admission/policy_subset.hpp"

namespace penstock::admission {

template <class Part>
const Part* PolicySubset::Copies<Part>::keep(const Part* original, const auto& trim) {
  if (original == nullptr) return nullptr;
  const auto [entry, is_new] = by_original.try_emplace(original, *original);
  if (is_new) {
    trim(entry->second, originals.size());
    originals.push_back(original);
  }
  return &entry->second;
}

PolicySubset::PolicySubset(const Policy& whole) {
  policy_.sends_ietf_fields = whole.sends_ietf_fields;
  policy_.sends_x_ratelimit_fields = whole.sends_x_ratelimit_fields;
}

const Route* PolicySubset::keep(const Route* route) {
  return routes_.keep(route, [](Route& copy, std::size_t position) {
    copy.position = copy.action.upstream = position;
    copy.limits = std::vector<LimitUse>();
    copy.exempt_addresses = std::vector<IpRange>();
    copy.exempt_clients = std::flat_set<std::string>();
  });
}

bool PolicySubset::adopt(RequestContext& context) {
  MatchResult& match = context.match;
  if (match.outcome != Outcome::allowed || match.body_limit) return false;
  context.policy = &policy_;
  match.route = keep(match.route);
  match.skipped.clear();
  for (MatchedLimit& matched : match.limits) {
    matched.limit = limits_.keep(matched.limit, [](Limit& copy, std::size_t position) {
      copy.position = position;
      copy.plans.clear();
    });
    matched.terms = terms_.keep(matched.terms, [](Terms& /*copy*/, std::size_t /*position*/) {});
    matched.route = keep(matched.route);
    matched.plan = *plans_.emplace(matched.plan).first;
  }
  return true;
}

}  // namespace penstock::admission
