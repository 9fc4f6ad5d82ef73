#include "simulate/simulation.hpp"

#include <algorithm>
#include <deque>
#include <format>
#include <future>
#include <ranges>

#include "admission/describe.hpp"
#include "base/humanize.hpp"
#include "base/text.hpp"
#include "base/unicode.hpp"
#include "logs/log_stream.hpp"
#include "simulate/algorithms.hpp"
#include "simulate/needs.hpp"

namespace penstock::simulate {
namespace {

using admission::Limit;
using admission::Policy;
using limit::Algorithm;

constexpr std::size_t callers_shown = 10;

// A replay of the logs under one version of the config.
struct PolicyReplay {
  PolicyReplay(std::shared_ptr<Policy> config, WallTime first)
      : policy(std::move(config)), stats(*policy, first), replay(*policy, stats) {}

  std::shared_ptr<Policy> policy;
  ReplayStats stats;
  Replay replay;
};

// Without its data a limit would refuse the wrong requests, and hide those from the other limits.
void leave_out(Policy& policy, const UnmetNeeds& missing_fields) {
  const auto is_lacking = [&](const admission::LimitUse& use) {
    return use.limit != &policy.built_in_limit && !missing_fields[use.limit->position].empty();
  };
  for (admission::Route& route : policy.routes) std::erase_if(route.limits, is_lacking);
}

void play_batch(std::span<logs::LogEntry* const> batch, Replay& replay) {
  for (std::size_t index = 0; index < batch.size(); ++index) {
    if (index + 8 < batch.size()) logs::prefetch(batch[index + 4], batch[index + 8]);
    replay.play(*batch[index]);
  }
}

// An error of one second does not matter in a long period, or in windows that start on the second.
bool needs_finer_time(const Limit& limit) {
  const limit::Shape& shape = limit.shape;
  const bool is_aligned = shape.follows_clock && limit.max_wait == Duration() &&
                          shape.period % std::chrono::seconds(1) == Duration();
  return !is_aligned && shape.period <= std::chrono::seconds(10);
}

std::vector<std::string> limit_notes(const LimitStats& stats, const logs::LogStream& stream,
                                     bool compares) {
  const Limit& limit = *stats.limit;
  std::vector<std::string> notes;
  if (stats.requests > 0 && stream.is_in_whole_seconds()) {
    const bool others_need_it = compares && limit.shape.period <= std::chrono::seconds(10);
    if (needs_finer_time(limit) || others_need_it) {
      notes.push_back(std::format(
          "The log's times are whole seconds, too coarse for {}. Each second's requests were "
          "spread evenly over it, so take the figures as estimates.",
          needs_finer_time(limit) ? "this limit" : "the other algorithms at this rate"));
    }
  }
  if (stats.keyless > 0) {
    notes.push_back(std::format("{} had no key.", pluralized(stats.keyless, "request")));
  }
  if (const auto overflows = limit.counters->events().total(limit::Event::overflow)) {
    notes.push_back(std::format("{} found the limit at max_keys, and shared overflow counters.",
                                pluralized(overflows, "request")));
  }
  return notes;
}

LimitReport report_on(const LimitStats& stats, const logs::LogStream& stream) {
  const Limit& limit = *stats.limit;
  const std::string rate =
      limit.plans.empty() ? describe(limit, limit.allowance) : std::string("by plan");
  LimitReport report{
      .name = printable(limit.name),
      .description = printable(rate + ", " + describe_counters(limit)),
      .algorithm = name_of(limit.shape.algorithm),
      .dry_run = limit.dry_run,
      .is_for_all_callers = std::ranges::all_of(
          limit.per,
          [](const auto& source) { return source.kind == identity::KeySource::Kind::route; }),
      .requests = stats.requests,
      .refused = stats.refused,
      .callers = stats.ranking.entries().size(),
      .callers_are_exact = stats.ranking.is_exact(),
      .timeline = stats.timeline};
  for (const auto& entry : stats.most_refused(callers_shown)) {
    const auto& [key, label, location] = entry.payload;
    // A key's handle would be useless here: the secret that makes it ends with this process.
    const bool is_secret = label.kind == identity::KeyLabel::Kind::secret;
    report.most_refused.push_back(
        {is_secret ? "the key on " + stream.describe(location) : printable(label.text(key)),
         entry.count});
  }
  return report;
}

std::vector<std::string> general_notes(const Policy& policy, const logs::LogSchema& schema) {
  std::vector<std::string> notes;
  if (policy.router.tells_hosts_apart() && !schema.has_header("host")) {
    notes.emplace_back("The log records no host, so routes with a `host` took no request.");
  }
  if (!policy.identity.trusted_proxies.empty() && !schema.has_resolved_address &&
      !schema.has_header(to_lower(policy.identity.client_ip_header))) {
    notes.push_back(
        std::format("The log records no {}, so its addresses were taken for the callers' own.",
                    printable(policy.identity.client_ip_header)));
  }
  const auto exempts_clients = [](const auto& route) { return !route.exempt_clients.empty(); };
  if (std::ranges::any_of(policy.routes, exempts_clients) && !identifies_clients(policy, schema)) {
    notes.emplace_back("The log records no client's key, so no client was exempt.");
  }
  return notes;
}

// The first replay is of the config as written. Any others are of `rate_algorithms`, in order.
void add_limits(const std::deque<PolicyReplay>& replays, const logs::LogStream& stream,
                const UnmetNeeds& missing_fields, Report& report) {
  for (const LimitStats& stats : replays.front().stats.limits()) {
    const std::size_t index = stats.limit->position;
    const bool is_built_in = index == missing_fields.size();
    if (is_built_in && stats.refused == 0) continue;
    LimitReport& limit = report.limits.emplace_back(report_on(stats, stream));
    if (is_built_in) continue;
    for (const Need& need : missing_fields[index])
      limit.missing_fields.push_back(printable(need.text));
    const auto came_late = [&](const Need& need) { return need.is_in(stream.schema()); };
    const bool compares = replays.size() > 1 && limit.requests > 0 &&
                          stats.limit->shape.algorithm != Algorithm::concurrency;
    limit.notes = limit_notes(stats, stream, compares);
    if (std::ranges::any_of(missing_fields[index], came_late)) {
      limit.notes.emplace_back("Only later lines record it; replay those by themselves.");
    }
    if (!compares) continue;
    for (const auto& [algorithm, other] :
         std::views::zip(rate_algorithms, std::views::drop(replays, 1))) {
      const LimitStats& result = other.stats.limits()[index];
      limit.comparisons.push_back(
          {algorithm.name, result.refused, result.ranking.entries().size()});
    }
  }
}

}  // namespace

Report run(const Job& job) {
  const std::shared_ptr<Policy> policy = job.load();
  logs::LogStream stream(job.logs, schema_for(*policy));
  std::span<logs::LogEntry* const> batch = stream.next_batch();
  if (batch.empty()) return {.lines = stream.lines(), .skipped = stream.skipped()};

  Report report{.first = batch.front()->time};
  const UnmetNeeds missing_fields = find_unmet_needs(*policy, stream.schema());
  std::deque<PolicyReplay> replays;
  replays.emplace_back(policy, report.first);
  for (std::size_t index = 0; job.compare && index < rate_algorithms.size(); ++index) {
    std::shared_ptr<Policy> other = job.load();
    if (other->limits.size() != missing_fields.size())
      throw logs::BadInput("the config changed while it was read");
    switch_algorithm(*other, rate_algorithms[index].algorithm);
    replays.emplace_back(std::move(other), report.first);
  }
  const bool skips_key_check =
      policy->identity.reject_unknown && !identifies_unknown_callers(*policy, stream.schema());
  for (PolicyReplay& each : replays) {
    leave_out(*each.policy, missing_fields);
    if (skips_key_check) each.policy->identity.reject_unknown = false;
  }

  while (!batch.empty()) {
    if (job.on_progress) job.on_progress(stream.lines(), stream.share_read());
    auto next = std::async(std::launch::async, [&] { return stream.next_batch(); });
    for (PolicyReplay& each : replays) play_batch(batch, each.replay);
    report.last = batch.back()->time;
    batch = next.get();
  }
  for (PolicyReplay& each : replays) {
    each.replay.drain();
    each.stats.close(report.last);
  }

  report.lines = stream.lines();
  report.skipped = stream.skipped();
  report.totals = replays.front().stats.totals();
  report.notes = general_notes(*policy, stream.schema());
  if (skips_key_check) {
    report.notes.emplace_back(
        "The log cannot show every client's key, so `unknown: reject` was left out.");
  }
  add_limits(replays, stream, missing_fields, report);
  return report;
}

}  // namespace penstock::simulate
