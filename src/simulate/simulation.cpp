#include "simulate/simulation.hpp"

#include <algorithm>
#include <deque>
#include <format>
#include <future>
#include <set>

#include "admission/describe.hpp"
#include "base/humanize.hpp"
#include "base/text.hpp"
#include "base/unicode.hpp"
#include "logs/log_stream.hpp"
#include "simulate/needs.hpp"
#include "simulate/rivals.hpp"

namespace penstock::simulate {
namespace {

using admission::Limit;
using admission::Policy;
using limit::Algorithm;

constexpr std::size_t callers_shown = 10;

// The logs under one version of the config.
struct Trial {
  Trial(std::shared_ptr<Policy> config, WallTime first)
      : policy(std::move(config)), score(*policy, first), replay(*policy, score) {}

  std::shared_ptr<Policy> policy;
  Score score;
  Replay replay;
};

// Without its data a limit would refuse the wrong requests, and hide those from the other limits.
void leave_out(Policy& policy, const Lacks& lacks) {
  std::set<const Limit*> lacking;
  for (std::size_t index = 0; index < lacks.size(); ++index) {
    if (!lacks[index].empty()) lacking.insert(&policy.limits[index]);
  }
  for (admission::Route& route : policy.routes) {
    std::erase_if(route.limits, [&](const auto& use) { return lacking.contains(use.limit); });
  }
}

void play_batch(std::span<logs::Entry* const> batch, Replay& replay) {
  for (std::size_t index = 0; index < batch.size(); ++index) {
    if (index + 8 < batch.size()) logs::prefetch(batch[index + 4], batch[index + 8]);
    replay.play(*batch[index]);
  }
}

std::string_view describe(logs::Flaw flaw) {
  switch (flaw) {
    case logs::Flaw::unknown_format: return "not in the common, combined or JSON-lines format";
    case logs::Flaw::bad_json: return "not valid JSON (nginx needs escape=json in its log_format)";
    case logs::Flaw::no_time: return "no time that can be read";
    case logs::Flaw::no_request: return "no HTTP method and path";
    case logs::Flaw::bad_address: return "the client is not an IP address";
    case logs::Flaw::too_long: return "1 MiB or longer";
    case logs::Flaw::out_of_order: break;
  }
  return "too far out of order (name each log instead of joining them)";
}

std::vector<SkippedLines> skipped_in(const logs::LogStream& stream) {
  std::vector<SkippedLines> skipped;
  for (const auto& [flaw, omission] : stream.omissions()) {
    skipped.push_back({describe(flaw), omission.count});
    for (const auto& [place, start] : omission.samples) {
      skipped.back().samples.push_back({stream.describe(place), start});
    }
  }
  return skipped;
}

// A second is lost in a long period, and changes nothing in windows that start on the second.
bool needs_finer_time(const Limit& limit) {
  const limit::Shape& shape = limit.shape;
  const bool is_aligned = shape.follows_clock && limit.max_wait == Duration() &&
                          shape.period % std::chrono::seconds(1) == Duration();
  return !is_aligned && shape.period <= std::chrono::seconds(10);
}

std::vector<std::string> notes_on(const LimitScore& score, const logs::LogStream& stream,
                                  bool compares) {
  const Limit& limit = *score.limit;
  std::vector<std::string> notes;
  if (score.requests > 0 && stream.is_in_whole_seconds()) {
    const bool rivals_need_it = compares && limit.shape.period <= std::chrono::seconds(10);
    if (needs_finer_time(limit) || rivals_need_it) {
      notes.push_back(std::format(
          "The log's times are whole seconds, too coarse for {}. Each second's requests were "
          "spread evenly over it, so take the figures as estimates.",
          needs_finer_time(limit) ? "this limit" : "the other algorithms at this rate"));
    }
  }
  if (score.keyless > 0) {
    notes.push_back(std::format("{} had no key.", pluralized(score.keyless, "request")));
  }
  if (const auto overflows = limit.counters->tally().total(limit::Event::overflow)) {
    notes.push_back(std::format("{} found the limit at max_keys, and shared overflow counters.",
                                pluralized(overflows, "request")));
  }
  return notes;
}

LimitFindings findings_of(const LimitScore& score, const logs::LogStream& stream) {
  const Limit& limit = *score.limit;
  const std::string rate =
      limit.plans.empty() ? describe(limit, limit.allowance) : std::string("by plan");
  LimitFindings findings{
      .name = printable(limit.name),
      .description = printable(rate + ", " + describe_counters(limit)),
      .algorithm = name_of(limit.shape.algorithm),
      .dry_run = limit.dry_run,
      .is_shared = std::ranges::all_of(
          limit.per,
          [](const auto& source) { return source.kind == identity::KeySource::Kind::route; }),
      .requests = score.requests,
      .refused = score.refused,
      .callers = score.ranking.entries().size(),
      .callers_are_exact = score.ranking.is_exact(),
      .timeline = score.timeline};
  for (const auto& entry : score.most_refused(callers_shown)) {
    const auto& [key, label, place] = entry.payload;
    // A key's handle would be useless here: the secret that makes it ends with this process.
    const bool is_secret = label.kind == identity::KeyLabel::Kind::secret;
    findings.most_refused.push_back(
        {is_secret ? "the key on " + stream.describe(place) : printable(label.text(key)),
         entry.count});
  }
  return findings;
}

std::vector<std::string> notes_on(const Policy& policy, const logs::Contents& contents) {
  std::vector<std::string> notes;
  if (policy.router.tells_hosts_apart() && !contents.has_header("host")) {
    notes.emplace_back("The log records no host, so routes with a `host` took no request.");
  }
  if (!policy.identity.trusted_proxies.empty() && !contents.has_resolved_address &&
      !contents.has_header(to_lower(policy.identity.client_ip_header))) {
    notes.push_back(
        std::format("The log records no {}, so its addresses were taken for the callers' own.",
                    printable(policy.identity.client_ip_header)));
  }
  const auto exempts_clients = [](const auto& route) { return !route.exempt_clients.empty(); };
  if (std::ranges::any_of(policy.routes, exempts_clients) && !tells_clients(policy, contents)) {
    notes.emplace_back("The log records no client's key, so no client was exempt.");
  }
  return notes;
}

// The first trial is of the config as it stands; any others are of the rivals, in order.
void add_limits(const std::deque<Trial>& trials, const logs::LogStream& stream, const Lacks& lacks,
                Findings& findings) {
  const std::vector<LimitScore>& scores = trials.front().score.limits();
  for (std::size_t index = 0; index < scores.size(); ++index) {
    const bool is_built_in = index == lacks.size();
    if (is_built_in && scores[index].refused == 0) continue;
    LimitFindings& limit = findings.limits.emplace_back(findings_of(scores[index], stream));
    if (is_built_in) continue;
    for (const Need& need : lacks[index]) limit.lacks.push_back(printable(need.text));
    const auto came_late = [&](const Need& need) { return need.is_in(stream.contents()); };
    const bool compares = trials.size() > 1 && limit.requests > 0 &&
                          scores[index].limit->shape.algorithm != Algorithm::concurrency;
    limit.notes = notes_on(scores[index], stream, compares);
    if (std::ranges::any_of(lacks[index], came_late)) {
      limit.notes.emplace_back("Only later lines record it; replay those by themselves.");
    }
    for (std::size_t rival = 0; compares && rival < rivals.size(); ++rival) {
      const LimitScore& score = trials[rival + 1].score.limits()[index];
      limit.comparisons.push_back(
          {rivals[rival].name, score.refused, score.ranking.entries().size()});
    }
  }
}

}  // namespace

Findings run(const Job& job) {
  const std::shared_ptr<Policy> policy = job.load();
  logs::LogStream stream(job.logs, wanted_by(*policy));
  std::span<logs::Entry* const> batch = stream.next_batch();
  if (batch.empty()) return {.lines = stream.lines(), .skipped = skipped_in(stream)};

  Findings findings{.first = batch.front()->time};
  const Lacks lacks = find_lacks(*policy, stream.contents());
  std::deque<Trial> trials;
  trials.emplace_back(policy, findings.first);
  for (std::size_t rival = 0; job.compare && rival < rivals.size(); ++rival) {
    std::shared_ptr<Policy> other = job.load();
    if (other->limits.size() != lacks.size())
      throw logs::BadInput("the config changed while it was read");
    switch_algorithm(*other, rivals[rival].algorithm);
    trials.emplace_back(std::move(other), findings.first);
  }
  const bool skips_key_check =
      policy->identity.reject_unknown && !tells_strangers(*policy, stream.contents());
  for (Trial& trial : trials) {
    leave_out(*trial.policy, lacks);
    if (skips_key_check) trial.policy->identity.reject_unknown = false;
  }

  while (!batch.empty()) {
    if (job.on_progress) job.on_progress(stream.lines(), stream.share_read());
    auto next = std::async(std::launch::async, [&] { return stream.next_batch(); });
    for (Trial& trial : trials) play_batch(batch, trial.replay);
    findings.last = batch.back()->time;
    batch = next.get();
  }
  for (Trial& trial : trials) {
    trial.replay.drain();
    trial.score.close(findings.last);
  }

  findings.lines = stream.lines();
  findings.skipped = skipped_in(stream);
  findings.totals = trials.front().score.totals();
  findings.notes = notes_on(*policy, stream.contents());
  if (skips_key_check) {
    findings.notes.emplace_back(
        "The log cannot show every client's key, so `unknown: reject` was left out.");
  }
  add_limits(trials, stream, lacks, findings);
  return findings;
}

}  // namespace penstock::simulate
