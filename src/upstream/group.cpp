#include "upstream/group.hpp"

namespace penstock::upstream {

std::shared_ptr<Group> Group::make(PoolContext& pool_context, std::shared_ptr<Target> target) {
  return {new Group(pool_context, std::move(target)), [](Group* group) { group->destroy_later(); }};
}

Group::Group(PoolContext& pool_context, std::shared_ptr<Target> target)
    : LoopOwned(pool_context.loop), pool_context_(pool_context), target_(std::move(target)) {
  for (const ServerAddress& server : target_->settings.servers) {
    members_.push_back({members_.size(), server, target_->health[members_.size()]});
  }
}

Group::Member* Group::choose(const ServerSet& excluded) {
  const SteadyTime now = loop().now().steady;
  const auto rank = [now](const Member& member) {
    return std::pair(member.health.is_resting(now), member.load);
  };
  Member* best = nullptr;
  for (std::size_t step = 0, at = next_; step < members_.size(); ++step, ++at) {
    if (at == members_.size()) at = 0;
    Member& member = members_[at];
    if (excluded[at] || !member.health.passes_checks()) continue;
    if (best == nullptr || rank(member) < rank(*best)) best = &member;
  }
  if (best != nullptr) {
    next_ = best->index + 1;
    best->health.note_trial(now);
  }
  return best;
}

Pool& Group::pool(Member& member, Pool::Use use) {
  std::unique_ptr<Pool>& pool = member.pools[std::to_underlying(use)];
  if (!pool) pool = std::make_unique<Pool>(pool_context_, target_->settings, member.server, use);
  return *pool;
}

}  // namespace penstock::upstream
