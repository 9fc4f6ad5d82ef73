#include "shared/unsynced_keys.hpp"

#include <utility>

namespace penstock::shared {

UnsyncedKeys::Mark::Mark(UnsyncedKeys& unsynced_keys, const Digest& key)
    : unsynced_keys_(unsynced_keys), key_(key) {
  const std::lock_guard lock(unsynced_keys_.mutex_);
  ++unsynced_keys_.keys_[key_].marks;
  unsynced_keys_.is_empty_ = false;
}

UnsyncedKeys::Mark::~Mark() {
  const std::lock_guard lock(unsynced_keys_.mutex_);
  KeyState& state = unsynced_keys_.keys_.find(key_)->second;
  --state.marks;
  state.delivered_at = Instant::now().steady + delivery_time;
  unsynced_keys_.has_deliveries_ = true;
}

SteadyTime UnsyncedKeys::synced_at(const Digest& key) const {
  if (is_empty_) return SteadyTime::min();
  const std::lock_guard lock(mutex_);
  const auto found = keys_.find(key);
  if (found == keys_.end()) return SteadyTime::min();
  return found->second.marks > 0 ? SteadyTime::max() : found->second.delivered_at;
}

void UnsyncedKeys::forget_synced(SteadyTime now) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_deliveries_, false)) return;
  std::erase_if(keys_, [&](const auto& entry) {
    const auto& [marks, delivered_at] = entry.second;
    has_deliveries_ = has_deliveries_ || (marks == 0 && delivered_at > now);
    return marks == 0 && delivered_at <= now;
  });
  is_empty_ = keys_.empty();
}

}  // namespace penstock::shared
