#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "limit/registry.hpp"
#include "limit/store.hpp"

namespace penstock::handover {

// Converts limits and decision entries to and from JSON. An entry refers to its limit by an index
// into the old process's limits, which is the same in both processes.
class LimitCodec {
 public:
  // In the old process. Its const functions are safe from any thread.
  explicit LimitCodec(const limit::Registry& registry);
  // In the new one, from the old one's to_json(). It makes their counters, still empty.
  LimitCodec(const boost::json::array& limits, limit::Registry& registry);

  boost::json::array to_json() const;
  const std::vector<std::shared_ptr<limit::Counters>>& limits() const { return limits_; }

  boost::json::object write(const limit::DecisionEntry& entry) const;
  boost::json::array write(std::span<const limit::DecisionEntry> entries) const;
  limit::DecisionEntry read(const boost::json::value& written) const;
  // Copies the result and the charge from an answer into the entry.
  static void read_result(const boost::json::value& answer, limit::DecisionEntry& entry);

 private:
  void add(std::shared_ptr<limit::Counters> counters);

  std::vector<std::shared_ptr<limit::Counters>> limits_;
  std::unordered_map<const limit::Counters*, std::size_t> indexes_;
};

}  // namespace penstock::handover
