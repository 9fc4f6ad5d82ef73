#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "limit/calendar.hpp"
#include "limit/registry.hpp"
#include "limit/store.hpp"

namespace penstock::handover {

// The old process's limits, numbered alike in both processes, and claims on them as JSON.
class Catalog {
 public:
  // In the old process. Its const functions are safe from any thread.
  explicit Catalog(const limit::Registry& registry);
  // In the new one, from the old one's to_json(). It makes their counters, still empty.
  Catalog(const boost::json::array& limits, limit::Registry& registry);

  boost::json::array to_json() const;
  const std::vector<std::shared_ptr<limit::Counters>>& limits() const { return limits_; }

  boost::json::object write(const limit::Claim& claim) const;
  boost::json::array write(std::span<const limit::Claim> claims) const;
  limit::Claim read(const boost::json::value& claim);
  // Takes the answer into the claim that asked, which keeps its own counters and calendar.
  static void read_answer(const boost::json::value& answer, limit::Claim& claim);

 private:
  void add(std::shared_ptr<limit::Counters> counters);

  std::vector<std::shared_ptr<limit::Counters>> limits_;
  std::unordered_map<const limit::Counters*, std::size_t> numbers_;
  // Those that claims have named: the new config need not have them.
  std::map<std::tuple<limit::Calendar::Unit, std::string, int>, limit::Calendar> calendars_;
};

}  // namespace penstock::handover
