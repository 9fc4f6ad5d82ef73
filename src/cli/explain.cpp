#include <algorithm>
#include <cassert>
#include <format>

#include "admission/describe.hpp"
#include "admission/limiter.hpp"
#include "admission/replies.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "config/url.hpp"
#include "limit/registry.hpp"

namespace penstock::cli {
namespace {

using admission::Outcome;
using admission::RequestContext;

void make_head(const SampleRequest& sample, http::RequestHead& head) {
  for (std::string_view line : sample.headers) {
    const bool has_colon = line.contains(':');
    const std::string_view name = take_until(line, ':');
    if (!has_colon || !http::is_token(name)) {
      throw UsageError("-H takes a header as 'Name: value'");
    }
    head.fields.add(name, trim(line));
  }
  const std::string_view url = std::string_view(sample.url).substr(0, sample.url.find('#'));
  const auto [scheme, host, target] = config::split_url(url);
  if (!url.starts_with('/') && !head.fields.has(http::FieldId::host)) head.fields.add("Host", host);
  head.target = target.starts_with('/') ? target : head.arena.join("/", target);
  head.has_body = !sample.body.empty();
  head.content_length = sample.body.size();
  head.method = sample.method;
  if (head.method.empty()) head.method = head.has_body ? "POST" : "GET";
}

std::string describe_caller(const admission::Policy& policy, const admission::Identity& caller) {
  std::string text = std::format("address   {}\n", caller.address.to_string());
  if (policy.identity.client_keys.empty()) return text;
  const std::string name = caller.client != nullptr ? caller.client->name
                           : caller.subject.empty() ? "none: the request has no known key"
                                                    : caller.subject + " (from its token)";
  return text + std::format("client    {}\nplan      {}\n", name, caller.plans);
}

std::string describe_counter(const identity::KeyLabel& label) {
  const char* const note = label.key_was_missing ? ", since the key is missing" : "";
  switch (label.kind) {
    case identity::KeyLabel::Kind::everyone: return std::format("the shared one{}", note);
    case identity::KeyLabel::Kind::secret:
      return label.key_was_missing ? "its own, with a part of the key missing" : "its own";
    default: return label.text({}) + note;
  }
}

std::string describe_limits(const RequestContext& context) {
  std::string text;
  for (const auto& [matched, entry] : context.limits()) {
    const admission::Limit& limit = *matched.limit;
    const limit::Rule& rule = entry.check.rule;
    text += std::format("limit     {}: {}, {}\n", limit.name,
                        describe(limit, {rule.quota, rule.capacity}), describe_counters(limit));
    text += std::format("            counter: {}\n", describe_counter(matched.label));
    if (&limit == &context.policy->built_in_limit) continue;
    for (const std::string& clause : describe_details(limit, *matched.terms, rule.calendar)) {
      text += std::format("            {}\n", clause);
    }
    if (matched.route != context.match.route) {
      text += std::format("            from the route {}, as a server might read the path\n",
                          matched.route->name);
    }
  }
  return text;
}

const char* describe(admission::SkippedLimit::Reason reason) {
  using enum admission::SkippedLimit::Reason;
  switch (reason) {
    case preflight: return "a preflight is free";
    case exempt: return "the caller is exempt";
    case condition: return "its \"when\" does not match";
    case missing_key: break;
  }
  return "the key is missing";
}

std::string describe_skipped(const admission::MatchResult& match) {
  std::string text;
  for (const admission::LimitUse& use : match.route->limits) {
    if (std::ranges::contains(match.limits, use.limit, &admission::MatchedLimit::limit)) continue;
    const auto skip = std::ranges::find(match.skipped, use.limit, &admission::SkippedLimit::limit);
    assert(skip != match.skipped.end());
    text += std::format("skipped   {}: {}\n", use.limit->name, describe(skip->reason));
  }
  return text;
}

std::string describe_result(const config::Settings& settings, const RequestContext& context,
                            http::RequestHead& head) {
  if (context.outcome == Outcome::allowed) {
    admission::Limiter::on_forward(context, head);
    return std::format("forwarded to {} as {} {}{}, while its limits have room\n",
                       settings.upstreams[context.match.route->action.upstream].name, head.method,
                       head.target,
                       context.match.omits_secret_headers ? " without request_headers" : "");
  }
  if (context.outcome == Outcome::usage) return "answered with the caller's usage\n";
  if (context.outcome == Outcome::limited) return "always refused: it can never fit\n";
  http::Reply reply;
  write_reply(context, reply);
  return std::format("{} {}", reply.head.status, reply.body.empty() ? "\n" : reply.body);
}

}  // namespace

std::string explain(const config::Config& config, const SampleRequest& sample) {
  const auto address = IpAddress::parse(sample.ip);
  if (!address) throw UsageError("--ip takes an IPv4 or IPv6 address");
  const http::Peer peer{*address, sample.ip};
  http::RequestHead head;
  make_head(sample, head);

  admission::Policy& policy = *config.policy;
  limit::Registry registry;
  policy.bind(registry);
  admission::Limiter limiter;
  RequestContext context;
  const Instant now = Instant::now();
  const admission::Step step = limiter.on_request_head(context, policy, head, peer, 0, now);
  if (step.action == admission::Step::Action::read_body) {
    limiter.on_request_body(context, sample.body, now);
  }

  const admission::Route* const route = context.match.route;
  std::string text = std::format("route     {}\n", route != nullptr ? route->name : "none");
  text += describe_caller(policy, identify(policy, {&head, &peer, sample.body, now.wall}));
  if (context.outcome != Outcome::usage) text += describe_limits(context);
  if (context.outcome == Outcome::allowed) text += describe_skipped(context.match);
  text += "result    " + describe_result(config.settings, context, head);
  limiter.on_finish(context, false, now);
  return text;
}

}  // namespace penstock::cli
