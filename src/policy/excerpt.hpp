#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "policy/charge.hpp"
#include "policy/snapshot.hpp"

namespace penstock::policy {

// Copies of the few parts of a replaced config that some requests still use, so that a long stream
// does not keep the whole of it in memory. Each part is copied once, and null stays null.
class Excerpt {
 public:
  explicit Excerpt(const Snapshot& whole);

  // It has the settings for replies, and no routes, limits or clients.
  const Snapshot& snapshot() const { return snapshot_; }

  const Route* keep(const Route* route);
  const Client* keep(const Client* client);
  void keep(Charge& charge);

  // What the copies were made from, by a copy's `position`; a route's `upstream` is that too. They
  // last as long as the whole config does.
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

  Snapshot snapshot_;
  Copies<Route> routes_;
  Copies<Limit> limits_;
  Copies<Terms> terms_;
  Copies<Client> clients_;
  std::set<std::string> plans_;
};

}  // namespace penstock::policy
