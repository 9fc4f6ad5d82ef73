#include "upstream/load_balancer.hpp"

#include "support/catch.hpp"

namespace penstock::upstream {
namespace {

using std::chrono::seconds;

struct ThreeServers {
  net::Loop loop;
  PoolContext pool_context{loop};
  std::shared_ptr<UpstreamState> target = std::make_shared<UpstreamState>(
      upstream::UpstreamSettings{"api", std::vector<upstream::ServerAddress>(3)});
  std::shared_ptr<LoadBalancer> balancer = LoadBalancer::make(pool_context, target);

  // The servers that take the next requests, none of which finishes.
  std::string next(int count, const ServerSet& excluded = {}) const {
    std::string chosen;
    for (; count > 0; --count) {
      LoadBalancer::Backend* backend = balancer->choose(excluded);
      chosen += backend != nullptr ? std::to_string(backend->index) : "-";
      if (backend != nullptr) ++backend->load;
    }
    return chosen;
  }
};

}  // namespace

TEST_CASE_METHOD(ThreeServers, "the least loaded server is chosen, and equals take turns") {
  CHECK(next(4) == "0120");
  balancer->choose({})->load += 2;
  CHECK(next(3) == "202");
}

TEST_CASE_METHOD(ThreeServers, "a server that failed is the last resort") {
  target->health[0].record_failure(loop.now().steady, "refused");
  CHECK(next(4) == "1212");
  CHECK(next(1, 0b110) == "0");
}

TEST_CASE_METHOD(ThreeServers, "a server that has rested gets one request until that succeeds") {
  target->health[0].record_failure(loop.now().steady - seconds(60), "refused");
  CHECK(next(5) == "01212");
  target->health[0].record_success();
  CHECK(next(1) == "0");
}

TEST_CASE_METHOD(ThreeServers, "a server that fails its health check is never chosen") {
  target->health[1].record_check(false, "it answered 500");
  CHECK(next(3) == "020");
  CHECK(next(1, 0b101) == "-");
}

}  // namespace penstock::upstream
