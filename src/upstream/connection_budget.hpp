#pragma once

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

  static std::array<Quota, 3> quotas_of(const Requester& requester);
  bool count(const Requester& requester);
  void uncount(const Requester& requester);

  std::size_t used_ = 0;
  boost::unordered_flat_map<Key, std::size_t> counts_;
};

}  // namespace penstock::upstream
