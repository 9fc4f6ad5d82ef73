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
                                            std::shared_ptr<UpstreamState> state) {
    return {new LoadBalancer(pool_context, std::move(state)),
            [](LoadBalancer* balancer) { balancer->destroy_later(); }};
  }

  UpstreamState& state() const { return *state_; }
  ConnectionBudget& budget() const { return pool_context_.budget; }

  // The least loaded server that is not excluded and passes its health checks. An ejected one is
  // the last resort.
  Backend* choose(const ServerSet& excluded) {
    const SteadyTime now = loop().now().steady;
    const auto rank = [now](const Backend& backend) {
      return std::pair(backend.health.is_ejected(now), backend.load);
    };
    Backend* best = nullptr;
    for (std::size_t step = 0, at = next_; step < backends_.size(); ++step, ++at) {
      if (at == backends_.size()) at = 0;
      Backend& backend = backends_[at];
      if (excluded[at] || !backend.health.passes_checks()) continue;
      if (best == nullptr || rank(backend) < rank(*best)) best = &backend;
    }
    if (best != nullptr) {
      next_ = best->index + 1;
      best->health.record_attempt(now);
    }
    return best;
  }

  Pool& pool(Backend& backend, Pool::Use use) {
    std::unique_ptr<Pool>& pool = backend.pools[std::to_underlying(use)];
    if (!pool) pool = std::make_unique<Pool>(pool_context_, state_->settings, backend.server, use);
    return *pool;
  }

 private:
  LoadBalancer(PoolContext& pool_context, std::shared_ptr<UpstreamState> state)
      : LoopOwned(pool_context.loop), pool_context_(pool_context), state_(std::move(state)) {
    for (const ServerAddress& server : state_->settings.servers) {
      backends_.push_back({backends_.size(), server, state_->health[backends_.size()]});
    }
  }

  PoolContext& pool_context_;
  std::shared_ptr<UpstreamState> state_;
  std::vector<Backend> backends_;
  // Where the search starts, so that equals take turns.
  std::size_t next_ = 0;
};

}  // namespace penstock::upstream
