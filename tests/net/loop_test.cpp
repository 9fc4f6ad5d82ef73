#include "net/loop.hpp"

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace penstock::net {
namespace {

TEST_CASE("what arrives during a slow event is handled before that event's deadline expires") {
  // The sleeps stand for work that keeps the thread from its loop.
  const auto work_slowly = [] { std::this_thread::sleep_for(2 * Loop::tick); };
  Loop loop;
  std::vector<std::string> seen;
  Deadline deadline(loop, [&] { seen.emplace_back("timeout"); });
  // This puts the first tick in the queue right behind the event.
  work_slowly();
  loop.post([&] {
    deadline.set(Loop::tick);
    work_slowly();
    loop.post([&] { seen.emplace_back("answer"); });
  });
  loop.run_until([&] { return seen.size() == 2; });
  CHECK(seen == std::vector<std::string>{"answer", "timeout"});
}

TEST_CASE("a deadline's callback may set it again, or replace it") {
  Loop loop;
  std::string seen;
  std::optional<Deadline> deadline;
  deadline.emplace(loop, [&, name = std::make_unique<char>('a')] {
    if (seen.size() == 1) deadline.emplace(loop, [&] { seen += 'b'; });
    seen += *name;
    deadline->set(Duration::zero());
  });
  loop.post([&, owned = std::make_unique<Duration>()] { deadline->set(*owned); });
  loop.run_until([&] { return seen.size() == 3; });
  CHECK(seen == "aab");
}

}  // namespace
}  // namespace penstock::net
