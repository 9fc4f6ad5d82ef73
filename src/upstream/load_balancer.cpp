#include "upstream/load_balancer.hpp"

namespace penstock::upstream {

std::shared_ptr<LoadBalancer> LoadBalancer::make(PoolContext& pool_context,
                                                 std::shared_ptr<UpstreamState> target) {
  return {new LoadBalancer(pool_context, std::move(target)),
          [](LoadBalancer* balancer) { balancer->destroy_later(); }};
}

LoadBalancer::LoadBalancer(PoolContext& pool_context, std::shared_ptr<UpstreamState> target)
    : LoopOwned(pool_context.loop), pool_context_(pool_context), target_(std::move(target)) {
  for (const ServerAddress& server : target_->settings.servers) {
    backends_.push_back({backends_.size(), server, target_->health[backends_.size()]});
  }
}

LoadBalancer::Backend* LoadBalancer::choose(const ServerSet& excluded) {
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

Pool& LoadBalancer::pool(Backend& backend, Pool::Use use) {
  std::unique_ptr<Pool>& pool = backend.pools[std::to_underlying(use)];
  if (!pool) pool = std::make_unique<Pool>(pool_context_, target_->settings, backend.server, use);
  return *pool;
}

}  // namespace penstock::upstream
