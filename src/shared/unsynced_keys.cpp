#include "shared/unsynced_keys.hpp"

#include <utility>

namespace penstock::shared {

UnsyncedKeys::Debt::Debt(UnsyncedKeys& unsynced_keys, const Digest& key)
    : unsynced_keys_(unsynced_keys), key_(key) {
  const std::lock_guard lock(unsynced_keys_.mutex_);
  ++unsynced_keys_.accounts_[key_].debts;
  unsynced_keys_.is_empty_ = false;
}

UnsyncedKeys::Debt::~Debt() {
  const std::lock_guard lock(unsynced_keys_.mutex_);
  Account& account = unsynced_keys_.accounts_.find(key_)->second;
  --account.debts;
  account.delivered_at = Instant::now().steady + delivery;
  unsynced_keys_.has_deliveries_ = true;
}

SteadyTime UnsyncedKeys::settled_at(const Digest& key) const {
  if (is_empty_) return SteadyTime::min();
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(key);
  if (found == accounts_.end()) return SteadyTime::min();
  return found->second.debts > 0 ? SteadyTime::max() : found->second.delivered_at;
}

void UnsyncedKeys::forget_settled(SteadyTime now) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_deliveries_, false)) return;
  std::erase_if(accounts_, [&](const auto& entry) {
    const auto& [debts, delivered_at] = entry.second;
    has_deliveries_ = has_deliveries_ || (debts == 0 && delivered_at > now);
    return debts == 0 && delivered_at <= now;
  });
  is_empty_ = accounts_.empty();
}

}  // namespace penstock::shared
