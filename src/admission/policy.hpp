#pragma once

#include <deque>

#include "admission/route.hpp"
#include "identity/key_mask.hpp"
#include "identity/settings.hpp"

namespace penstock::limit {
class Registry;
}

namespace penstock::admission {

// The part of a config that says what to admit. It never changes once requests can see it.
struct Policy {
  Policy();
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;

  identity::IdentitySettings identity;
  std::vector<Route> routes;
  routing::Router router;
  std::deque<Limit> limits;
  // What preflights, `usage_path` and rejected keys meet in place of the limits.
  Limit built_in_limit;
  bool has_store = false;

  bool sends_ietf_fields = true;
  bool sends_x_ratelimit_fields = true;
  RefusalReply refusal;
  // As normalized segments.
  std::optional<std::vector<std::string>> usage_path;

  // Those of the config, and last the built-in one.
  std::vector<const Limit*> every_limit() const;
  // Whether the limit is counted in the store.
  bool shares(const Limit& limit) const { return has_store && !limit.per_node; }
  // Whether a plan or a client's own rate may change the limit's allowance.
  bool varies_by_client(const Limit& limit) const {
    return !limit.plans.empty() || identity.clients.has_rates_for(limit.name);
  }

  // Gives every limit its counters; needed before any request. Unless it sets `max_keys`, a limit
  // holds no more keys than its share of `memory` bytes allows.
  void bind(limit::Registry& registry, std::optional<std::size_t> memory = {});
  // After bind(). It masks every key source that is in use.
  identity::KeyMask make_key_mask() const;
};

}  // namespace penstock::admission
