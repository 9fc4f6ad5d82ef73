#pragma once

#include <array>
#include <bitset>
#include <memory>
#include <vector>

#include "upstream/pool.hpp"
#include "upstream/upstream_state.hpp"

namespace penstock::upstream {

using ServerSet = std::bitset<UpstreamSettings::max_servers>;

// One worker's view of an upstream: its connections, and which server gets the next request.
class LoadBalancer final : public net::LoopOwned {
 public:
  struct Backend {
    std::size_t index;
    const ServerAddress& server;
    ServerHealth& health;
    // This worker's requests in flight.
    std::size_t load = 0;
    // By Pool::Use; each is made when first needed.
    std::array<std::unique_ptr<Pool>, Pool::use_count> pools;
  };

  // It is destroyed later, since the last reference may go within one of its own calls.
  static std::shared_ptr<LoadBalancer> make(PoolContext& pool_context,
                                            std::shared_ptr<UpstreamState> target);

  UpstreamState& target() const { return *target_; }
  ConnectionBudget& budget() const { return pool_context_.budget; }

  // The least loaded server that is not excluded and passes its health checks. An ejected one is
  // the last resort.
  Backend* choose(const ServerSet& excluded);
  Pool& pool(Backend& backend, Pool::Use use);

 private:
  LoadBalancer(PoolContext& pool_context, std::shared_ptr<UpstreamState> target);

  PoolContext& pool_context_;
  std::shared_ptr<UpstreamState> target_;
  std::vector<Backend> backends_;
  // Where the search starts, so that equals take turns.
  std::size_t next_ = 0;
};

}  // namespace penstock::upstream
