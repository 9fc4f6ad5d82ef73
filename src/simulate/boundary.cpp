#include "simulate/boundary.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/string.hpp>
#include <format>

#include "base/humanize.hpp"
#include "base/unicode.hpp"
#include "config/load.hpp"
#include "limit/calendar.hpp"
#include "limit/local_store.hpp"
#include "simulate/algorithms.hpp"
#include "simulate/replay.hpp"

namespace penstock::simulate {
namespace {

using admission::Policy;

constexpr int readings_per_part = 50;

std::shared_ptr<Policy> load_rate(const std::string& rate) {
  const std::string yaml = std::format("routes: [{{path: /, limit: {{rate: {}}}}}]",
                                       boost::json::serialize(boost::json::string(rate)));
  auto policy = config::load_text(yaml, "", {.needs_upstream = false}).policy;
  const limit::Units quota = policy ? policy->limits.front().allowance.quota : 0;
  if (quota < 1 || quota > Boundary::max_quota) {
    throw logs::BadInput(std::format(
        R"(--boundary needs a rate such as 100/s or 5000/day, of 1 to {} requests, not "{}")",
        with_commas(Boundary::max_quota), printable(rate)));
  }
  return policy;
}

// Any edge will do. This one starts a month of 30 days.
WallTime find_edge(const admission::Limit& limit) {
  using namespace std::chrono;
  const WallTime day = sys_days(2027y / May / 15);
  if (limit.calendar != nullptr) return limit.calendar->window_at(day).end;
  return day - day.time_since_epoch() % limit.shape.period;
}

// Sends the burst, and records the outcomes.
class BurstSender final : private Replay::Observer {
 public:
  BurstSender(const Boundary& boundary, Policy& policy, WallTime edge)
      : boundary_(boundary), edge_(edge), replay_(policy, *this) {}

  BoundaryTrial run(std::string_view name) && {
    trial_.name = name;
    const Duration part = boundary_.part();
    const Duration gap = part / boundary_.quota;
    for (const Duration start : {-part, Duration()}) {
      for (limit::Units index = 0; index < boundary_.quota; ++index) {
        const Duration time = start + gap * index + gap / 2;
        read_until(time);
        replay_.play({.time = edge_ + time, .text = "GET\n/\n"});
      }
    }
    read_until(part * Boundary::last_part);
    replay_.drain();
    return std::move(trial_);
  }

 private:
  void on_decision(const logs::LogEntry& /*entry*/, const admission::RequestContext& context,
                   WallTime now) override {
    const bool is_admitted = context.outcome == admission::Outcome::allowed;
    (is_admitted ? trial_.admitted : trial_.refused).push_back(now - edge_);
    counter_.emplace(context.match.checks.front());
  }

  void read_until(Duration end) {
    for (; next_reading_ <= end; next_reading_ += boundary_.part() / readings_per_part) {
      replay_.advance(edge_ + next_reading_);
      if (counter_) store_.read(*counter_, instant_at(edge_ + next_reading_));
      trial_.counter.push_back({next_reading_, counter_ ? counter_->result.usage.used : 0});
    }
  }

  const Boundary& boundary_;
  WallTime edge_;
  Replay replay_;
  BoundaryTrial trial_;
  limit::LocalStore store_;
  // Identifies the counter, once a request has been checked against it.
  std::optional<limit::DecisionEntry> counter_;
  Duration next_reading_ = boundary_.part() * Boundary::first_part;
};

}  // namespace

std::uint64_t BoundaryTrial::max_admitted_within(Duration span) const {
  std::ptrdiff_t max = 0;
  for (auto first = admitted.begin(); first != admitted.end(); ++first) {
    max = std::max(max, std::lower_bound(first, admitted.end(), *first + span) - first);
  }
  return max;
}

std::string Boundary::describe() const {
  return std::format("{0} in the last {1} of a window, and {2} in the first {1} of the next",
                     pluralized(quota, "request"), approximate_text(part()), with_commas(quota));
}

Boundary simulate_boundary(const std::string& rate) {
  const auto original = load_rate(rate);
  const admission::Limit& limit = original->limits.front();
  Boundary boundary{limit.allowance.quota, limit.shape.period, limit.period_text()};
  const auto add_trial = [&](std::string_view name, limit::Algorithm algorithm, Duration jitter) {
    const auto policy = load_rate(rate);
    switch_algorithm(*policy, algorithm);
    policy->limits.front().jitter = jitter;
    boundary.trials.push_back(BurstSender(boundary, *policy, find_edge(limit)).run(name));
  };
  for (const auto& [algorithm, name] : rate_algorithms) {
    add_trial(name, algorithm, {});
    if (algorithm == limit::Algorithm::fixed_window)
      add_trial("jitter", algorithm, boundary.jitter());
  }
  return boundary;
}

}  // namespace penstock::simulate
