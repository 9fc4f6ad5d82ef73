#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "limit/calendar.hpp"
#include "limit/registry.hpp"
#include "limit/store.hpp"

namespace penstock::handover {

// The old process's limits, numbered alike in both processes, and entries on them as JSON.
class Catalog {
 public:
  // In the old process. Its const functions are safe from any thread.
  explicit Catalog(const limit::Registry& registry);
  // In the new one, from the old one's to_json(). It makes their counters, still empty.
  Catalog(const boost::json::array& limits, limit::Registry& registry);

  boost::json::array to_json() const;
  const std::vector<std::shared_ptr<limit::Counters>>& limits() const { return limits_; }

  boost::json::object write(const limit::DecisionEntry& entry) const;
  boost::json::array write(std::span<const limit::DecisionEntry> entries) const;
  limit::DecisionEntry read(const boost::json::value& written) const;
  // Takes the answer into the entry that asked.
  static void read_answer(const boost::json::value& answer, limit::DecisionEntry& entry);

 private:
  void add(std::shared_ptr<limit::Counters> counters);

  std::vector<std::shared_ptr<limit::Counters>> limits_;
  std::unordered_map<const limit::Counters*, std::size_t> numbers_;
};

}  // namespace penstock::handover
