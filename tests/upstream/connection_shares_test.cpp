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
  while (shares.take(requester) != Share::none) ++taken;
  return taken;
}

}  // namespace

TEST_CASE("a caller gets three quarters on one route, and seven eighths on many") {
  ConnectionShares shares;
  shares.capacity = 800;
  std::size_t taken = take_all(shares, {1, share_routes.data()});
  CHECK(taken == 600);
  for (const char& route : share_routes) taken += take_all(shares, {1, &route});
  CHECK(taken == 700);
  CHECK(take_all(shares, {2, share_routes.data()}) == 50);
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
  std::vector<std::pair<Requester, Share>> held;
  for (int step = 0; step < 2000; ++step) {
    const Requester requester{random() % 20, &share_routes[random() % 8],
                              &share_upstreams[random() % 2]};
    if (const Share share = shares.take(requester); share != Share::none) {
      held.emplace_back(requester, share);
    }
    REQUIRE(held.size() <= shares.capacity);
    if (held.empty() || random() % 3 != 0) continue;
    std::swap(held[random() % held.size()], held.back());
    shares.give_back(held.back().first, held.back().second);
    held.pop_back();
  }
  for (const auto& [requester, share] : held) shares.give_back(requester, share);
  CHECK(take_all(shares, {1, share_routes.data(), share_upstreams.data()}) == 48);
}

}  // namespace penstock::upstream
