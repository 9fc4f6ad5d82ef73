#pragma once

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cassert>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

namespace penstock::upstream {

// Divides one worker's connections, to clients or to upstreams, among the requests that each need
// a whole one.
//
// The first half is first come, first served, and is not tracked. Of the second half, a caller or
// an upstream may hold only a multiple of what is still free, so some is always left for the others
// (the dynamic thresholds of Choudhury and Hahne).
class ConnectionBudget {
 public:
  struct Requester {
    // An IpAddress::caller_id().
    std::uint64_t caller = 0;
    const void* route = nullptr;
    // Null if there is no other upstream to leave any for.
    const void* upstream = nullptr;
  };

  // The right to one connection, or empty. It must be released explicitly.
  class Permit {
   public:
    explicit operator bool() const { return budget_ != nullptr; }

    // Returns false if the requester has used up its share.
    bool acquire(ConnectionBudget& budget, const Requester& requester) {
      assert(budget_ == nullptr);
      if (budget.used_ >= budget.capacity / 2) {
        if (!budget.count(requester)) return false;
        counted_for_ = requester;
      }
      ++budget.used_;
      budget_ = &budget;
      return true;
    }

    void release() {
      if (budget_ == nullptr) return;
      if (counted_for_) budget_->uncount(*std::exchange(counted_for_, std::nullopt));
      --std::exchange(budget_, nullptr)->used_;
    }

   private:
    ConnectionBudget* budget_ = nullptr;
    std::optional<Requester> counted_for_;
  };

  std::size_t capacity = std::numeric_limits<std::size_t>::max();

 private:
  using Key = std::pair<std::uint64_t, const void*>;

  struct Quota {
    Key key;
    // It may hold this many times the number of free connections.
    std::size_t factor;
  };

  // With no competition, a caller gets 3/4 of the capacity on one route and 5/6 on many, and an
  // upstream gets 7/8. So each leaves some even for its caller's other routes, or other callers.
  static std::array<Quota, 3> quotas_of(const Requester& requester) {
    constexpr std::uint64_t everyone = std::numeric_limits<std::uint64_t>::max();
    constexpr std::size_t unbounded = std::numeric_limits<std::uint32_t>::max();
    return {{{{requester.caller, requester.route}, 1},
             {{requester.caller, nullptr}, 2},
             {{everyone, requester.upstream}, requester.upstream != nullptr ? 3 : unbounded}}};
  }

  bool count(const Requester& requester) {
    const auto is_used_up = [&, free = capacity - used_](const Quota& quota) {
      const auto found = counts_.find(quota.key);
      return (found == counts_.end() ? 0 : found->second) >= quota.factor * free;
    };
    if (std::ranges::any_of(quotas_of(requester), is_used_up)) return false;
    for (const Quota& quota : quotas_of(requester)) ++counts_[quota.key];
    return true;
  }

  void uncount(const Requester& requester) {
    for (const Quota& quota : quotas_of(requester)) {
      if (--counts_[quota.key] == 0) counts_.erase(quota.key);
    }
  }

  std::size_t used_ = 0;
  boost::unordered_flat_map<Key, std::size_t> counts_;
};

}  // namespace penstock::upstream
