// Times the limiter with no network around it. Run a release build of it on a quiet machine:
//
//   cmake --preset release -DPENSTOCK_TESTS=ON && cmake --build build --target bench_limiter
//   build/bench_limiter [memory | decisions | state | config]
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <format>
#include <fstream>
#include <iostream>
#include <print>

#include "admission/limiter.hpp"
#include "admission/replies.hpp"
#include "config/load.hpp"
#include "limit/local_store.hpp"
#include "state/state_file.hpp"

namespace {

using namespace penstock;
using namespace std::chrono_literals;

const Instant start = Instant::now();

// This thread's own time, which other programs on the machine do not add to.
double cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double seconds_for(const auto& work) {
  const double before = cpu_seconds();
  work();
  return cpu_seconds() - before;
}

// The median of five rounds.
double nanoseconds_each(const auto& work) {
  constexpr int calls = 400'000;
  std::array<double, 5> rounds{};
  for (double& round : rounds) {
    round = seconds_for([&] {
      for (int call = 0; call < calls; ++call) work(call);
    });
  }
  std::ranges::sort(rounds);
  return rounds[2] * 1e9 / calls;
}

double resident_bytes() {
  double total = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * static_cast<double>(getpagesize());
}

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

// Charges numbered keys of one limit.
struct Charger {
  explicit Charger(limit::Counters& counters)
      : check{&counters, {}, {counters.shape(), limit::max_units, limit::max_units}} {}

  void use_key(std::size_t number) {
    check.key = check.counters->digester()({reinterpret_cast<char*>(&number), sizeof number});
  }

  void charge(Instant now) {
    decision.start({{&check, 1}});
    expect(store.decide(decision, now) == limit::Verdict::admitted, "a charge was refused");
  }

  limit::CounterCheck check;
  limit::LocalStore store;
  limit::Decision decision;
};

constexpr limit::Shape fixed{limit::Algorithm::fixed_window, false, 0, 1h};
constexpr limit::Shape sliding{limit::Algorithm::sliding_window, false, 10, 1h};
constexpr limit::Shape bucket{limit::Algorithm::token_bucket, false, 0, 1h};

void time_hot_key(const char* name, const limit::Shape& shape) {
  limit::Counters counters("", shape, {});
  Charger charger(counters);
  charger.use_key(1);
  Instant now = start;
  std::print("one decision, hot key, {}: {:.0f} ns\n", name,
             nanoseconds_each([&](int /*call*/) { charger.charge(now = now + 1us); }));
}

void measure_growth(const char* name, const limit::Shape& shape) {
  constexpr std::size_t most_keys = 10'000'000;
  constexpr std::size_t batch = 20;
  const double empty = resident_bytes();
  limit::Counters counters("", shape, {});
  Charger charger(counters);
  std::vector<double> sizes;
  double longest = 0;
  double total = 0;
  for (std::size_t keys = 0, next_sample = 100'000; keys < most_keys;) {
    const double time = seconds_for([&] {
      for (const std::size_t end = keys + batch; keys < end; ++keys) {
        charger.use_key(keys);
        charger.charge(start);
      }
    });
    longest = std::max(longest, time);
    total += time;
    if (keys < next_sample) continue;
    sizes.push_back((resident_bytes() - empty) / static_cast<double>(keys));
    next_sample += next_sample / 20;
  }
  double mean = 0;
  for (const double size : sizes) mean += size / static_cast<double>(sizes.size());
  std::print(
      "{}, 100,000 to 10 million keys: {:.1f} bytes a key (at most {:.1f}), {:.0f} ns a new key\n",
      name, mean, std::ranges::max(sizes), total * 1e9 / most_keys);

  double longest_sweep = 0;
  for (std::size_t part = 0; part < limit::Counters::part_count; ++part) {
    longest_sweep =
        std::max(longest_sweep, seconds_for([&] { counters.sweep(start + 2h, part, 1); }));
  }
  std::print(
      "  longest {} inserts {:.2f} ms, longest sweep {:.2f} ms, {:.1f} MB left once expired\n",
      batch, longest * 1e3, longest_sweep * 1e3, (resident_bytes() - empty) / 1e6);
}

void time_state_file() {
  constexpr std::size_t keys = 1'000'000;
  std::string folder = std::filesystem::temp_directory_path() / "penstock-bench-XXXXXX";
  expect(mkdtemp(folder.data()) != nullptr, "cannot make a folder");
  {
    limit::Registry registry;
    const auto counters = registry.open("daily", fixed);
    counters->track_changes();
    state::StateFile file(folder);
    Charger charger(*counters);
    for (const std::size_t changed : {keys, std::size_t{20'000}}) {
      for (std::size_t key = 0; key < changed; ++key) {
        charger.use_key(key);
        charger.charge(start);
      }
      file.save(registry, start);
      const SteadyTime before = Instant::now().steady;
      for (std::size_t key = 0; key < changed; ++key) {
        charger.use_key(key);
        charger.charge(start);
      }
      file.save(registry, start);
      std::print("changing and saving {} of a million counters: {} ms\n", changed,
                 (Instant::now().steady - before) / 1ms);
    }
  }
  limit::Registry registry;
  std::print("loading a million counters: {:.2f} s\n", seconds_for([&] {
               expect(state::StateFile(folder).load(registry, start) == keys, "some were lost");
             }));
  std::filesystem::remove_all(folder);
}

// All that the policy does for one request, from routing to the response's fields.
void time_admission(const char* name, const std::string& limit, int routes, bool admits) {
  std::string yaml = "upstream: http://127.0.0.1:1\nlimits: {one: " + limit + "}\nroutes:\n";
  std::vector<std::string> targets;
  for (int route = 0; route < routes; ++route) {
    yaml += std::format("  - {{path: /api/r{}, limit: one}}\n", route);
    targets.push_back(std::format("/api/r{}/items/42?page=2", route));
  }
  const auto policy = config::load_text(yaml, "bench.yaml").policy;
  limit::Registry registry;
  policy->bind(registry);
  admission::Limiter limiter;
  admission::RequestContext context;
  http::RequestHead head;
  head.method = "GET";
  for (const char* field :
       {"Host", "User-Agent", "Accept", "Accept-Encoding", "Referer", "X-API-Key"}) {
    head.fields.add(field, "0123456789abcdef0123456789abcdef");
  }
  const http::Peer peer;
  http::Reply reply;
  const double time = nanoseconds_each([&](int call) {
    head.target = targets[call * 7919U % targets.size()];
    reply.clear();
    const admission::Step step = limiter.on_request_head(context, *policy, head, peer, 1, start);
    if (step.action == admission::Step::Action::forward) {
      admission::Limiter::on_forward(context, head);
      admission::Limiter::on_response_head(context, reply.head, start);
    } else {
      write_reply(context, reply);
    }
    limiter.on_finish(context, true, start);
  });
  expect((context.outcome == admission::Outcome::allowed) == admits, "the wrong outcome");
  std::print("whole admission, {}, {} routes: {:.0f} ns\n", name, routes, time);
}

void time_config(int clients) {
  std::string yaml =
      "upstream: http://127.0.0.1:1\n"
      "routes: [{path: /, limit: {name: a, per: client, rate: {default: 1/month}}}]\n"
      "clients:\n  key: header:K\n  list:\n";
  for (int client = 0; client < clients; ++client) {
    yaml += std::format("    - {{name: c{0}, keys: [key-{0}], plan: pro, reset_day: {1}}}\n",
                        client, client % 28 + 1);
  }
  std::print("loading {} clients: {:.2f} s\n", clients, seconds_for([&] {
               expect(config::load_text(yaml, "bench.yaml").errors.empty(), "a bad config");
             }));
}

}  // namespace

int main(int count, char** arguments) try {
  const auto wanted = [&](std::string_view part) { return count < 2 || arguments[1] == part; };
  if (wanted("memory")) {
    measure_growth("fixed window", fixed);
    measure_growth("sliding window", sliding);
  }
  if (wanted("decisions")) {
    time_hot_key("fixed window", fixed);
    time_hot_key("sliding window", sliding);
    time_hot_key("token bucket", bucket);
    for (const int routes : {5, 500, 5000}) {
      time_admission("forwarded", "{rate: 1000M/s, per: 'header:X-API-Key'}", routes, true);
    }
    time_admission("refused", "{rate: 1/s, per: 'header:X-API-Key'}", 5, false);
  }
  if (wanted("state")) time_state_file();
  if (wanted("config")) {
    time_config(10'000);
    time_config(100'000);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
