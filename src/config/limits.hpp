#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "config/value.hpp"
#include "limit/calendar.hpp"
#include "policy/snapshot.hpp"

namespace penstock::config {

// A client's own start of the day and of the month. What it leaves unset is the limit's.
struct Billing {
  std::optional<std::string> timezone;
  std::optional<int> reset_day;

  static Billing read(const Map& map);
  friend auto operator<=>(const Billing&, const Billing&) = default;
};

// The listed clients, by plan.
using Plans = std::map<std::string, std::vector<const policy::Client*>>;

// Reads every limit of a config into the snapshot.
class LimitReader {
 public:
  // Reads the top level's `limits` and `always`.
  LimitReader(Value named, Value always, policy::Snapshot& snapshot);

  // Reads a route's `limit`, `limits` and `except`. The route must have its name and its match.
  void read_route_limits(const Map& map, policy::Route& route);

  // Reports an unknown name, and then returns null.
  policy::Limit* find(Value name);

  // Once all is read: checks that each client has a rate in each limit,
  // and gives the limits a calendar for each billing.
  void complete(const Plans& plans, const std::vector<Billing>& billings);

 private:
  struct Definition {
    policy::Limit* limit;
    Value value;
    bool covers_every_plan = true;
  };

  Definition define(Value value, bool may_have_name);
  void read_window(const Map& map, policy::Limit& limit);
  void read_keys(const Map& map, policy::Limit& limit);
  void enter(const Definition& definition, const std::string& name, const std::string& owner);
  void name_after_route(const std::vector<Definition>& unnamed, const policy::Route& route);
  std::optional<policy::LimitUse> read_use(Value value);
  bool meets_strangers(const policy::Limit& limit) const;
  void check_plans(const Definition& definition, const Plans& plans) const;
  void add_always(Value except, policy::Route& route);
  std::shared_ptr<const limit::Calendar> calendar(limit::Calendar::Unit unit,
                                                  const std::string& zone, int reset_day);

  policy::Snapshot& snapshot_;
  std::map<std::string, Definition> by_name_;
  std::map<std::string, const policy::Limit*> shared_;
  std::unordered_map<std::string, Value> identities_;
  std::unordered_set<const policy::Limit*> on_public_routes_;
  std::vector<std::pair<policy::LimitUse, Value>> always_;
  std::map<std::tuple<limit::Calendar::Unit, std::string, int>,
           std::shared_ptr<const limit::Calendar>>
      calendars_;
};

}  // namespace penstock::config
