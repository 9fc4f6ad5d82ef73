#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "admission/policy.hpp"
#include "config/value.hpp"
#include "limit/calendar.hpp"

namespace penstock::config {

// Reads `timezone` and `reset_day`.
limit::BillingCycle read_billing_cycle(const Map& map);

// The listed clients, by plan.
using Plans = std::map<std::string, std::vector<const identity::Client*>>;

// Reads every limit of a config into the policy.
class LimitReader {
 public:
  // Reads the top level's `limits` and `always`.
  LimitReader(Value named, Value always, admission::Policy& policy);

  // Reads a route's `limit`, `limits` and `except`. The route must have its name and its match.
  void read_route_limits(const Map& map, admission::Route& route);

  // Reports an unknown name, and then returns null.
  const admission::Limit* find(Value name);

  // Once all is read: checks that each client has a rate in each limit.
  void complete(const Plans& plans);

 private:
  struct Definition {
    admission::Limit* limit;
    Value value;
    bool covers_every_plan = true;
  };

  Definition define(Value value, bool may_have_name);
  void read_window(const Map& map, admission::Limit& limit);
  void read_keys(const Map& map, admission::Limit& limit);
  void register_limit(const Definition& definition, const std::string& name,
                      const std::string& owner);
  void name_after_route(const std::vector<Definition>& unnamed, const admission::Route& route);
  std::optional<admission::LimitUse> read_use(Value value);
  bool sees_anonymous_callers(const admission::Limit& limit) const;
  void check_plans(const Definition& definition, const Plans& plans) const;
  void add_always(Value except, admission::Route& route);

  admission::Policy& policy_;
  std::map<std::string, Definition> by_name_;
  std::map<std::string, const admission::Limit*> named_;
  std::unordered_map<std::string, Value> identities_;
  std::unordered_set<const admission::Limit*> on_public_routes_;
  std::vector<std::pair<admission::LimitUse, Value>> always_;
};

// In terms.cpp.
// Reads `cost`, `when` and `count_statuses`, leaving alone those that the map does not set.
void read_terms(const Map& map, const admission::Limit& limit, admission::Terms& terms);

// In rates.cpp.
// Reads `rate` or `concurrency`, and `burst`, into a limit that has its algorithm. Returns whether
// they give every plan an allowance, as opposed to only those that they name.
bool read_allowances(const Map& map, admission::Limit& limit);

// Reads a client's own rate for the limit, given what its plan would allow.
std::optional<limit::Allowance> read_client_rate(Value value, const admission::Limit& limit,
                                                 const limit::Allowance& planned);

}  // namespace penstock::config
