#include "state/state_file.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <map>
#include <random>

#include "state/sqlite.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

using namespace std::chrono_literals;

// A gateway from its start to its stop. Each has a steady clock of its own, as after a reboot.
struct Run final : Gateway {
  Run(const Scratch& scratch, const std::string& limit, Duration later = {})
      : Gateway("routes: [{path: /}]"), file(scratch.path()) {
    now = {SteadyTime(later == Duration() ? 100h : 1s), now.wall + later};
    restored = file.load(registry, now);
    reload(with_limit(limit));
    for (const admission::Limit& one : policy->limits) one.counters->track_changes();
  }

  void save() { file.save(registry, now); }

  state::StateFile file;
  std::size_t restored = 0;
};

std::string failure_of(const auto& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "none";
}

void save_keys(const Scratch& scratch, int count) {
  Run run(scratch, "{rate: 1/day, per: 'query:k'}");
  for (int key = 0; key < count; ++key) run.call({"/?k=secret" + std::to_string(key)});
  run.save();
}

// Lets no file grow past a size, as a full disk would.
class FullDisk {
 public:
  explicit FullDisk(rlim_t size) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit full{size, usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &full);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &usual_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit usual_{};
  void (*handler_)(int);
};

}  // namespace

TEST_CASE("what was used survives a restart, and comes back when it would have") {
  const std::string limit =
      GENERATE("{rate: 10/h, per: ip}", "{rate: 10/h, align: first-request}",
               "{rate: 10/h, algorithm: sliding-window}", "{rate: 10/h, algorithm: token-bucket}");
  const Scratch scratch;
  {
    Run first(scratch, limit);
    REQUIRE(first.admitted(3) == 3);
    first.save();
    REQUIRE(first.admitted(4) == 4);
    first.save();
  }
  CHECK(Run(scratch, limit, 1min).statuses(4) == "200 200 200 429");
  CHECK(Run(scratch, limit, 1h).restored == 0);
}

TEST_CASE("through many saves, resets and restarts, counts stay right and the file stays small") {
  const Scratch scratch;
  const std::string limit = "{rate: 1000/day, per: 'query:k'}";
  std::mt19937 random(GENERATE(1, 2));
  std::map<std::string, int> used;
  auto run = std::make_unique<Run>(scratch, limit);
  for (int round = 0; round < 120; ++round) {
    for (auto count = random() % 60; count > 0; --count) {
      const std::string target = "/?k=" + std::to_string(random() % 150);
      const auto call = run->call({target});
      const limit::DecisionEntry& entry = call->context.decision.entries[0];
      REQUIRE(entry.result.usage.used == ++used[target]);
      if (random() % 30 > 0) continue;
      entry.check.counters->reset(entry.result.key, run->now);
      entry.check.counters->sweep(run->now);
      used[target] = 0;
    }
    run->save();
    if (random() % 4 > 0) continue;
    run.reset();
    run = std::make_unique<Run>(scratch, limit);
  }
  run.reset();
  CHECK(state::Database(state::StateFile::path_in(scratch.path()))
            .integer("SELECT sum(length(cells)) FROM journal") < 150 * 32 * 8);
}

TEST_CASE("a reset is saved even if a save fails first and a sweep comes between") {
  const Scratch scratch;
  const std::string limit = "{rate: 1/day, per: ip, ban: 1h}";
  {
    Run run(scratch, limit);
    const limit::DecisionEntry entry = run.call()->context.decision.entries[0];
    REQUIRE(run.statuses(1) == "429");
    run.save();
    entry.check.counters->reset(entry.result.key, run.now);
    entry.check.counters->sweep(run.now);
    REQUIRE(entry.check.counters->empty());
    REQUIRE(failure_of([&] {
              const FullDisk full(1);
              run.save();
            }).starts_with("cannot save counters in"));
    run.save();
  }
  CHECK(Run(scratch, limit, 1s).statuses(2) == "200 429");
}

TEST_CASE("a ban is saved even where the counts are not") {
  const Scratch scratch;
  const std::string limit = "{rate: 1/min, per: ip, ban: 1h}";
  {
    Run first(scratch, limit);
    REQUIRE(first.statuses(2) == "200 429");
    first.save();
  }
  Run second(scratch, limit, 10min);
  CHECK(second.restored == 1);
  CHECK(second.call()->header("Retry-After") == "3000");
}

TEST_CASE("counters that a run does not use are kept for the next") {
  const Scratch scratch;
  save_keys(scratch, 1);
  {
    Run other(scratch, "5/h", 1s);
    other.call();
    other.save();
  }
  CHECK(Run(scratch, "{rate: 1/day, per: 'query:k'}", 2s).statuses(1, {"/?k=secret0"}) == "429");
}

TEST_CASE("the state file is private, and holds no key") {
  const Scratch scratch;
  save_keys(scratch, 50);
  struct stat status{};
  REQUIRE(stat(state::StateFile::path_in(scratch.path()).c_str(), &status) == 0);
  CHECK((status.st_mode & 0777) == 0600);
  CHECK_FALSE(scratch.read("state.db").contains("secret1"));
}

TEST_CASE("a file of format 1 opens whole") {
  const Scratch scratch;
  state::Database(scratch.write("state.db", "")).execute(R"(
    PRAGMA application_id = 1349415796; PRAGMA user_version = 1;
    CREATE TABLE limits (id INTEGER PRIMARY KEY AUTOINCREMENT, identity UNIQUE, secret, algorithm,
                         follows_clock, cells, period);
    CREATE TABLE journal (id INTEGER PRIMARY KEY, limit_id, are_bans, checksum, cells);
    INSERT INTO limits VALUES (1, '/' || char(10) || '0 clock 0 86400000000000 header:x-key',
                               x'000102030405060708090a0b0c0d0e0f', 0, 1, 0, 86400000000000);
    INSERT INTO journal VALUES (1, 1, 0, 4707024274108472257,
      x'7f0f06092c968ba645858b90c7789fd40000d96077b6f7180700000000000000');)");
  CHECK(Run(scratch, "{rate: 10/day, per: 'header:X-Key'}").admitted(9, {"/", {"X-Key: k"}}) == 3);
}

TEST_CASE("a file that cannot be used is named, and left as it is") {
  const Scratch scratch;
  save_keys(scratch, 500);
  const std::string path = state::StateFile::path_in(scratch.path());
  std::string bytes = scratch.read("state.db");
  std::string words = "is damaged";
  SECTION("not a database") { scratch.write("state.db", std::string(5000, 'x')); }
  SECTION("cut short") { scratch.write("state.db", bytes.substr(0, bytes.size() / 2)); }
  SECTION("pages overwritten") {
    scratch.write("state.db", bytes.replace(4096, 8192, 8192, '\xff'));
  }
  SECTION("counters overwritten") {
    state::Database(path).execute("UPDATE journal SET cells = zeroblob(length(cells))");
  }
  SECTION("another program's") { state::Database(path).execute("PRAGMA application_id = 1"); }
  SECTION("newer") {
    state::Database(path).execute("PRAGMA user_version = 2");
    words = "has format 2";
  }
  bytes = scratch.read("state.db");
  const std::string failure = failure_of([&] { Run(scratch, "1/day"); });
  CAPTURE(failure);
  CHECK(failure.contains(path + " " + words));
  CHECK((scratch.read("state.db") == bytes));
}

TEST_CASE("a folder serves one gateway at a time, and must be writable") {
  const Scratch scratch;
  const Run first(scratch, "1/day");
  CHECK(failure_of([&] { Run(scratch, "1/day"); }).starts_with("another penstock"));
  CHECK(failure_of([&] {
          state::StateFile(scratch.write("file", "") + "/state");
        }).starts_with("cannot save counters in"));
}

TEST_CASE("with the disk full, limits hold, and all is saved once there is room") {
  const Scratch scratch;
  const std::string limit = "{rate: 1/day, per: 'query:k'}";
  {
    Run run(scratch, limit);
    for (int key = 0; key < 2000; ++key) run.call({"/?k=" + std::to_string(key)});
    CHECK(failure_of([&] {
            const FullDisk full(40'000);
            run.save();
          }).starts_with("cannot save counters in"));
    CHECK(run.statuses(1, {"/?k=7"}) == "429");
    run.save();
  }
  CHECK(Run(scratch, limit, 1s).restored == 2000);
}

}  // namespace penstock::testing
