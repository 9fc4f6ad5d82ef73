#include <fstream>
#include <random>
#include <sstream>

#include "limit/calendar.hpp"
#include "limit/counters.hpp"
#include "limit/local_store.hpp"
#include "redis/discovery.hpp"
#include "shared/key_names.hpp"
#include "shared/real_server.hpp"
#include "shared/script.hpp"
#include "shared/script_protocol.hpp"
#include "support/catch.hpp"
#include "support/decision.hpp"

namespace penstock::shared {
namespace {

using namespace std::chrono_literals;
using limit::Algorithm;
using limit::CounterCheck;
using limit::DecisionEntry;
using limit::Units;
using std::chrono::microseconds;
using std::chrono::milliseconds;

// Far enough ahead that Redis, whose own clock is the real one, expires nothing.
constexpr Duration start_of_tests = 4'108'579'200s;

Instant at(Duration time) {
  return {SteadyTime(start_of_tests + time), WallTime(start_of_tests + time)};
}

// The real script in a real Redis, with only the answer to TIME replaced.
class Script {
 public:
  Script() {
    name_ = server_({"SCRIPT", "LOAD", std::string(R"(
      local real, time = redis, table.remove(ARGV)
      local redis = {call = function(name, ...)
        if name == 'TIME' then return {0, time} end
        return real.call(name, ...)
      end}
    )") + std::string(script_text)});
  }

  void start_new_counter() { key_ += "x"; }

  CounterReply run(ScriptAction action, const CounterOp& op, Instant now,
                   std::uint16_t requests = 1) {
    std::string program;
    append(program, RunHeader{action, requests, 1});
    append(program, op);
    const std::string reply = server_(
        {"EVALSHA", name_, "1", key_, program, std::to_string(now.wall.time_since_epoch() / 1us)});
    CounterReply answer;
    ScriptReplyReader(reply).read(op, answer);
    return answer;
  }

  DecisionEntry decide(const CounterCheck& check, Instant now) {
    DecisionEntry entry(check);
    CounterOp op = CounterOp::of(entry, now.wall);
    op.receipt = ++leases_;
    CounterReply answer = run(ScriptAction::decide, op, now);
    answer.apply_to(entry, 0, answer.room, now.steady);
    entry.charge.receipt = answer.receipt(op, 0);
    return entry;
  }

  void settle(DecisionEntry& entry, Units cost, Instant now) {
    const CounterOp op = CounterOp::of(entry, now.wall).adjusted_to(cost, entry.charge.receipt);
    run(ScriptAction::adjust, op, now).apply_to(entry, 0, 0, now.steady);
  }

 private:
  RealServer server_;
  std::string name_;
  std::string key_;
  double leases_ = 0;
};

// The C++ limiter, behind the same three calls.
class LocalLimiter {
 public:
  void start_new_counter() { counters_.reset(); }

  DecisionEntry decide(CounterCheck check, Instant now) {
    if (!counters_) counters_.emplace("limit", check.rule.shape, Digester());
    check.counters = &*counters_;
    check.key = counters_->shared_key();
    limit::Decision decision = testing::decision_on({check});
    store_.decide(decision, now);
    return decision.entries[0];
  }

  void settle(DecisionEntry& entry, Units cost, Instant now) { store_.settle(entry, cost, now); }

 private:
  limit::LocalStore store_;
  std::optional<limit::Counters> counters_;
};

CounterCheck read_limit(std::istream& words) {
  CounterCheck check;
  limit::Rule& rule = check.rule;
  std::string kind;
  std::int64_t period = 0;
  words >> kind >> rule.quota >> period;
  rule.capacity = rule.quota;
  rule.shape = {.follows_clock = kind == "fixed", .period = milliseconds(period)};
  if (kind == "sliding") rule.shape.algorithm = Algorithm::sliding_window;
  if (kind == "bucket") rule.shape.algorithm = Algorithm::token_bucket;
  if (kind == "concurrency") rule.shape.algorithm = Algorithm::concurrency;
  for (std::string option, value; words >> option >> value;) {
    if (option == "burst") rule.capacity = std::stoll(value);
    if (option == "cells") rule.shape.cells = std::stoi(value);
    if (option == "ban") check.ban = milliseconds(std::stoll(value));
    if (option == "zone")
      rule.calendar =
          &limit::Calendar::of(limit::Calendar::Unit::day, limit::find_time_zone(value));
  }
  return check;
}

std::string verdict_of(const DecisionEntry& entry) {
  return std::string(entry.result.banned    ? "banned "
                     : entry.result.charged ? "admitted "
                                            : "refused ") +
         std::to_string(entry.result.usage.remaining) + " " +
         (entry.result.wait == limit::never ? "never" : std::to_string(entry.result.wait / 1ms));
}

void check_vectors(auto& subject) {
  std::ifstream file(PENSTOCK_SOURCE_DIR "/tests/shared/vectors.txt");
  REQUIRE(file);
  CounterCheck check;
  std::vector<DecisionEntry> steps;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string first, verb, expected;
    if (!(words >> first) || first == "#") continue;
    if (first == "limit") {
      check = read_limit(words);
      steps.clear();
      subject.start_new_counter();
      continue;
    }
    INFO(line);
    const Instant now = at(milliseconds(std::stoll(first)));

    std::size_t earlier = 0;
    if (words >> verb; verb == "settle") words >> earlier;
    std::getline(words >> check.cost >> std::ws, expected);
    check.provisional = verb == "reserve";
    if (earlier == 0) {
      CHECK(verdict_of(steps.emplace_back(subject.decide(check, now))) == expected);
    } else {
      steps.emplace_back(check);
      subject.settle(steps.at(earlier - 1), check.cost, now);
      CHECK(std::to_string(steps[earlier - 1].result.usage.remaining) == expected);
    }
  }
}

limit::Rule random_rule(std::mt19937_64& random) {
  const auto algorithm = static_cast<Algorithm>(random() % 3);
  const Units quota =
      1 + static_cast<Units>(random() % (random() % 2 == 0 ? 20 : limit::max_units));
  const std::array<Duration, 4> periods{7ms, 1s, 1h, 720h};
  return {{algorithm, algorithm == Algorithm::fixed_window && random() % 2 == 0,
           algorithm == Algorithm::sliding_window ? 1 + static_cast<unsigned>(random() % 12) : 0,
           periods[random() % periods.size()]},
          quota,
          quota};
}

}  // namespace

TEST_CASE("the limiter passes the shared vectors") {
  LocalLimiter limiter;
  check_vectors(limiter);
}

TEST_CASE("the script passes the shared vectors") {
  Script script;
  check_vectors(script);
}

TEST_CASE("the script and the algorithms keep the same state over random traces") {
  Script script;
  std::mt19937_64 random(5);
  for (int trace = 0; trace < 100; ++trace) {
    script.start_new_counter();
    // The script takes a shorter way with a fixed window that bans nobody.
    CounterCheck check{.rule = random_rule(random), .ban = trace % 2 * 1h};
    // The algorithms care nothing for the unit of time, so here they run on the script's.
    limit::Rule rule = check.rule;
    rule.shape.period /= 1000;
    std::vector<limit::Cell> cells(limit::width_of(rule.shape));
    std::vector<std::pair<CounterOp, limit::Tick>> charges;
    Duration time{};
    for (int step = 0; step < 60; ++step) {
      CAPTURE(trace, step);
      time += microseconds(random() % (rule.shape.period.count() / (step % 20 == 0 ? 1 : 9)));
      const limit::Tick now = at(time).wall.time_since_epoch() / 1us;
      limit::advance(rule, cells, now);
      CounterReply answer;
      if (!charges.empty() && random() % 4 == 0) {
        const auto [op, receipt] = charges[random() % charges.size()];
        limit::refund(rule, cells, static_cast<Units>(op.cost), receipt, now);
        answer = script.run(ScriptAction::adjust, op.adjusted_to(0, receipt), at(time));
      } else {
        check.cost = 1 + static_cast<Units>(random() % (rule.quota / 4 + 1));
        CounterOp op = CounterOp::of(DecisionEntry(check), at(time).wall);
        op.earns_ban = 0;
        const auto requests = static_cast<std::uint16_t>(1 + random() % 3);
        answer = script.run(ScriptAction::decide, op, at(time), requests);
        std::size_t room = 0;
        for (; room < requests && limit::wait_for(rule, cells, check.cost, now) == 0s; ++room) {
          charges.emplace_back(op, limit::charge(rule, cells, check.cost, now));
        }
        REQUIRE(answer.room == room);
      }
      REQUIRE(limit::usage_of(check.rule, answer.cells, now * 1000).used ==
              limit::usage_of(rule, cells, now).used);
      if (cells[0].units > 0) REQUIRE(answer.cells[0].time == cells[0].time * 1000);
    }
  }
}

TEST_CASE("a lease runs out unless it is renewed") {
  Script script;
  const DecisionEntry entry({.rule = {{Algorithm::concurrency}, 1, 1}});
  CounterOp first = CounterOp::of(entry, {});
  CounterOp second = first;
  first.receipt = 1;
  second.receipt = 2;
  REQUIRE(script.run(ScriptAction::decide, first, at(0s)).room == 1);
  script.run(ScriptAction::adjust, first, at(2s));
  CHECK(script.run(ScriptAction::decide, second, at(7999ms)).room == 0);
  CHECK(script.run(ScriptAction::decide, second, at(8s)).room == 1);
}

TEST_CASE("slots are those that Cluster computes") {
  // The check value of CRC-16/XMODEM, which the Cluster specification gives.
  CHECK(redis::slot_of("123456789") == 0x31C3);
  const Digest caller{1, 2};
  std::string name;
  append_counter_key(name, counter_key_prefix("penstock", "limit"), caller);
  CHECK(redis::slot_of(name) == slot_of(caller));
}

}  // namespace penstock::shared
