#pragma once

#include <array>
#include <bitset>
#include <memory>
#include <optional>
#include <vector>

#include "upstream/pool.hpp"
#include "upstream/target.hpp"

namespace penstock::upstream {

using ServerSet = std::bitset<UpstreamSettings::most_servers>;

// One worker's view of an upstream: its connections, and which server gets the next request.
class Group final : public net::LoopOwned {
 public:
  struct Member {
    std::size_t index;
    const ServerAddress& server;
    Health& health;
    // This worker's requests in flight.
    std::size_t load = 0;
    // By Pool::Use; each is made when first needed.
    std::array<std::unique_ptr<Pool>, Pool::use_count> pools;
  };

  // The last holder may let go from within one of the group's own calls.
  static std::shared_ptr<Group> make(PoolContext& pool_context, std::shared_ptr<Target> target);

  Target& target() const { return *target_; }
  ConnectionShares& shares() const { return pool_context_.shares; }

  // The least loaded server that is not excluded and passes its health checks. One that is
  // resting is the last resort.
  Member* choose(const ServerSet& excluded);
  Pool& pool(Member& member, Pool::Use use);

 private:
  Group(PoolContext& pool_context, std::shared_ptr<Target> target);

  PoolContext& pool_context_;
  std::shared_ptr<Target> target_;
  std::vector<Member> members_;
  // Where the search starts, so that equals take turns.
  std::size_t next_ = 0;
};

}  // namespace penstock::upstream
