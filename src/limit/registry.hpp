#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <string>
#include <unordered_map>
#include <vector>

#include "limit/counters.hpp"

namespace penstock::limit {

// Every limit's counters by identity, whether or not a config uses them now. Safe from any thread.
class Registry {
 public:
  // Null if there are none.
  std::shared_ptr<Counters> find(const std::string& identity) const {
    const std::lock_guard lock(mutex_);
    const auto found = by_identity_.find(identity);
    return found == by_identity_.end() ? nullptr : found->second;
  }

  // Makes them if there are none: with this digester, or else with the one given last, so that a
  // key has the same digest under every limit.
  std::shared_ptr<Counters> open(const std::string& identity, const Shape& shape,
                                 const std::optional<Digester>& digester = {}) {
    const std::lock_guard lock(mutex_);
    if (digester) digester_ = *digester;
    std::shared_ptr<Counters>& counters = by_identity_[identity];
    if (!counters) counters = std::make_shared<Counters>(identity, shape, digester_);
    return counters;
  }

  std::vector<std::shared_ptr<Counters>> all() const {
    const std::lock_guard lock(mutex_);
    return by_identity_ | std::views::values | std::ranges::to<std::vector>();
  }

  // Drops the counters that are empty and that nobody else holds.
  void drop_unused() {
    const std::lock_guard lock(mutex_);
    std::erase_if(by_identity_, [](const auto& entry) {
      return entry.second.use_count() == 1 && entry.second->empty();
    });
  }

 private:
  mutable std::mutex mutex_;
  Digester digester_;
  std::unordered_map<std::string, std::shared_ptr<Counters>> by_identity_;
};

}  // namespace penstock::limit
