#include "upstream/group.hpp"

#include "support/catch.hpp"

namespace penstock::upstream {
namespace {

using std::chrono::seconds;

struct ThreeServers {
  net::Loop loop;
  PoolContext pool_context{loop};
  std::shared_ptr<Target> target = std::make_shared<Target>(
      upstream::UpstreamSettings{"api", std::vector<upstream::ServerAddress>(3)});
  std::shared_ptr<Group> group = Group::make(pool_context, target);

  // The servers that take the next requests, none of which finishes.
  std::string next(int count, const ServerSet& excluded = {}) const {
    std::string chosen;
    for (; count > 0; --count) {
      Group::Member* member = group->choose(excluded);
      chosen += member != nullptr ? std::to_string(member->index) : "-";
      if (member != nullptr) ++member->load;
    }
    return chosen;
  }
};

}  // namespace

TEST_CASE_METHOD(ThreeServers, "the least loaded server is chosen, and equals take turns") {
  CHECK(next(4) == "0120");
  group->choose({})->load += 2;
  CHECK(next(3) == "202");
}

TEST_CASE_METHOD(ThreeServers, "a server that failed is the last resort") {
  target->health[0].note_failure(loop.now().steady, "refused");
  CHECK(next(4) == "1212");
  CHECK(next(1, 0b110) == "0");
}

TEST_CASE_METHOD(ThreeServers, "a server that has rested gets one request until that succeeds") {
  target->health[0].note_failure(loop.now().steady - seconds(60), "refused");
  CHECK(next(5) == "01212");
  target->health[0].note_success();
  CHECK(next(1) == "0");
}

TEST_CASE_METHOD(ThreeServers, "a server that fails its health check is never chosen") {
  target->health[1].note_check(false, "it answered 500");
  CHECK(next(3) == "020");
  CHECK(next(1, 0b101) == "-");
}

}  // namespace penstock::upstream
