#include "upstream/connection_shares.hpp"

#include <array>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace penstock::upstream {
namespace {

using Share = ConnectionShares::Share;
using Requester = ConnectionShares::Requester;

// Only their addresses are used.
constexpr std::array<char, 8> share_routes{};
constexpr std::array<char, 2> share_upstreams{};

std::size_t take_all(ConnectionShares& shares, const Requester& requester) {
  std::size_t taken = 0;
  while (Share().take(shares, requester)) ++taken;
  return taken;
}

}  // namespace

TEST_CASE("a caller gets three quarters on one route, and five sixths on many") {
  ConnectionShares shares;
  shares.capacity = 960;
  const void* const upstream = share_upstreams.data();
  std::size_t taken = take_all(shares, {1, share_routes.data(), upstream});
  CHECK(taken == 720);
  for (const char& route : share_routes) taken += take_all(shares, {1, &route, upstream});
  CHECK(taken == 800);
  CHECK(take_all(shares, {2, share_routes.data(), upstream}) == 40);
}

TEST_CASE("many callers get seven eighths for one upstream of several, and all for the only one") {
  const bool is_only = GENERATE(false, true);
  ConnectionShares shares;
  shares.capacity = 800;
  std::size_t taken = 0;
  for (std::uint64_t caller = 0; caller < 50; ++caller) {
    taken +=
        take_all(shares, {caller, share_routes.data(), is_only ? nullptr : share_upstreams.data()});
  }
  CHECK(taken == (is_only ? 800 : 700));
}

TEST_CASE("shares never exceed the capacity, and all come back") {
  std::mt19937 random(GENERATE(1, 2, 3));
  ConnectionShares shares;
  shares.capacity = 64;
  std::vector<Share> held;
  for (int step = 0; step < 2000; ++step) {
    const Requester requester{random() % 20, &share_routes[random() % 8],
                              &share_upstreams[random() % 2]};
    if (Share share; share.take(shares, requester)) held.push_back(share);
    REQUIRE(held.size() <= shares.capacity);
    if (held.empty() || random() % 3 != 0) continue;
    std::swap(held[random() % held.size()], held.back());
    held.back().give_back();
    held.pop_back();
  }
  for (Share& share : held) share.give_back();
  CHECK(take_all(shares, {1, share_routes.data(), share_upstreams.data()}) == 48);
}

}  // namespace penstock::upstream
