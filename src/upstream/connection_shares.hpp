#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <limits>

namespace penstock::upstream {

// Shares out the descriptors that one worker has for upstream connections, among the requests that
// need a connection to themselves.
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

  // What take() gave; it has to be given back.
  enum class Share : std::uint8_t { none, uncounted, counted };

  std::size_t capacity = std::numeric_limits<std::size_t>::max();

  Share take(const Requester& requester) {
    if (used_ >= capacity / 2) return take_counted(requester);
    ++used_;
    return Share::uncounted;
  }

  void give_back(const Requester& requester, Share share) {
    if (share != Share::none) --used_;
    if (share == Share::counted) uncount(requester);
  }

 private:
  using Key = std::pair<std::uint64_t, const void*>;

  struct Party {
    Key key;
    // How many times the free descriptors it may hold.
    std::size_t factor;
  };

  static std::array<Party, 3> parties_of(const Requester& requester);
  Share take_counted(const Requester& requester);
  void uncount(const Requester& requester);

  std::size_t used_ = 0;
  boost::unordered_flat_map<Key, std::size_t> counts_;
};

}  // namespace penstock::upstream
