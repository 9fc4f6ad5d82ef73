#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "admission/context.hpp"

namespace penstock::admission {

// Copies of the few parts of a replaced config that some requests still use, so that a long stream
// does not keep the whole of it in memory. Each part is copied once, and null stays null.
class PolicySubset {
 public:
  explicit PolicySubset(const Policy& whole);

  // It has the settings for replies, and no routes, limits or clients.
  const Policy& policy() const { return policy_; }

  // Points the request at copies. Returns false if it may yet need other parts of its policy.
  bool adopt(RequestContext& context);

  // The originals, by a copy's `position` or `action.upstream`. They last as long as the whole
  // policy.
  const std::vector<const Route*>& original_routes() const { return routes_.originals; }
  const std::vector<const Limit*>& original_limits() const { return limits_.originals; }

 private:
  template <class Part>
  struct Copies {
    // `trim` is given a new copy and its position.
    const Part* keep(const Part* original, const auto& trim);

    std::vector<const Part*> originals;
    std::unordered_map<const Part*, Part> by_original;
  };

  const Route* keep(const Route* route);

  Policy policy_;
  Copies<Route> routes_;
  Copies<Limit> limits_;
  Copies<Terms> terms_;

  std::set<std::string> plans_;
};

}  // namespace penstock::admission
