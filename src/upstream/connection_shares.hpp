#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

namespace penstock::upstream {

// Shares out the connections that one worker may have on one side, among the requests that take up
// a whole one.
//
// The first half goes to whoever comes, and is not even looked at. Of the second half, each party
// may hold only so many times what is still free, so some is always left for the others (the
// dynamic thresholds of Choudhury and Hahne).
class ConnectionShares {
 public:
  struct Requester {
    // As IpAddress::caller_id() has it.
    std::uint64_t caller = 0;
    const void* route = nullptr;
    // Null if there is no other upstream to leave any for.
    const void* upstream = nullptr;
  };

  // One connection's worth, or none. It has to be given back.
  class Share {
   public:
    explicit operator bool() const { return shares_ != nullptr; }

    // For one that is empty. Returns false if the requester has had its share.
    bool take(ConnectionShares& shares, const Requester& requester) {
      if (shares.used_ >= shares.capacity / 2) {
        if (!shares.count(requester)) return false;
        counted_for_ = requester;
      }
      ++shares.used_;
      shares_ = &shares;
      return true;
    }

    void give_back() {
      if (shares_ == nullptr) return;
      if (counted_for_) shares_->uncount(*std::exchange(counted_for_, std::nullopt));
      --std::exchange(shares_, nullptr)->used_;
    }

   private:
    ConnectionShares* shares_ = nullptr;
    std::optional<Requester> counted_for_;
  };

  std::size_t capacity = std::numeric_limits<std::size_t>::max();

 private:
  using Key = std::pair<std::uint64_t, const void*>;

  struct Party {
    Key key;
    // How many times the free connections it may hold.
    std::size_t factor;
  };

  static std::array<Party, 3> parties_of(const Requester& requester);
  bool count(const Requester& requester);
  void uncount(const Requester& requester);

  std::size_t used_ = 0;
  boost::unordered_flat_map<Key, std::size_t> counts_;
};

}  // namespace penstock::upstream
