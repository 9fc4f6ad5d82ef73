#include "app/explain.hpp"

#include <algorithm>
#include <format>
#include <print>
#include <stdexcept>

#include "app/check.hpp"
#include "base/text.hpp"
#include "limit/registry.hpp"
#include "policy/admission.hpp"
#include "policy/describe.hpp"
#include "policy/selector.hpp"

namespace penstock::app {
namespace {

using policy::Outcome;

// Counters that are new have no line to wait in.
struct NoWaker final : policy::Waker {
  void wake(std::uint64_t /*ticket*/) override {}
};

void make_head(const SampleRequest& sample, http::RequestHead& head) {
  for (std::string_view line : sample.headers) {
    const bool has_colon = line.contains(':');
    const std::string_view name = take_until(line, ':');
    if (!has_colon || !http::is_token(name)) {
      throw std::invalid_argument("-H takes a header as 'Name: value'");
    }
    head.fields.add(name, trim(line));
  }
  std::string_view url = std::string_view(sample.url).substr(0, sample.url.find('#'));
  if (!url.starts_with('/')) {
    const std::size_t scheme_end = url.find("://");
    if (scheme_end < url.find_first_of("/?")) url.remove_prefix(scheme_end + 3);
    const std::string_view host = url.substr(0, url.find_first_of("/?"));
    if (!head.fields.has(http::FieldId::host)) head.fields.add("Host", host);
    url.remove_prefix(host.size());
  }
  head.target = url.starts_with('/') ? url : head.arena.join("/", url);
  head.has_body = !sample.body.empty();
  head.content_length = sample.body.size();
  head.method = sample.method;
  if (head.method.empty()) head.method = head.has_body ? "POST" : "GET";
}

std::string describe_caller(const policy::Snapshot& snapshot, policy::Caller& caller) {
  std::string text = std::format("address   {}\n", caller.address().to_string());
  if (snapshot.clients.key.empty()) return text;
  const policy::Caller::Identity& identity = caller.identity();
  const std::string name = identity.client != nullptr ? identity.client->name
                           : identity.is_known()      ? identity.subject + " (from its token)"
                                                      : "none: the request has no known key";
  return text + std::format("client    {}\nplan      {}\n", name, join(caller.plans(), ", "));
}

std::string describe_holder(const policy::Charge& charge, const limit::Claim& claim) {
  const char* const note = charge.holder.key_was_missing ? ", since the key is missing" : "";
  switch (charge.holder.kind) {
    case policy::Holder::Kind::everyone: return std::format("the shared one{}", note);
    case policy::Holder::Kind::secret:
      return charge.holder.key_was_missing ? "its own, with a part of the key missing" : "its own";
    default: return charge.holder.label(claim.key) + note;
  }
}

std::string describe_charges(const policy::Snapshot& snapshot, const policy::Admission& admission) {
  std::string text;
  for (std::size_t index = 0; index < admission.charges().size(); ++index) {
    const policy::Charge& charge = admission.charges()[index];
    const limit::Claim& claim = admission.claims()[index];
    const policy::Limit& limit = *charge.limit;
    text += std::format("limit     {}: {}, {}\n", limit.name,
                        describe(limit, {claim.rule.quota, claim.rule.capacity}),
                        describe_counters(limit));
    text += std::format("            counter: {}\n", describe_holder(charge, claim));
    if (&limit == &snapshot.courtesy_limit) continue;
    for (const std::string& clause : describe_details(limit, *charge.terms, claim.rule.calendar)) {
      text += std::format("            {}\n", clause);
    }
    if (charge.route != admission.route()) {
      text += std::format("            from the route {}, as a server might read the path\n",
                          charge.route->name);
    }
  }
  return text;
}

std::string describe_passed_over(const policy::Admission& admission, policy::Caller& caller) {
  std::string text;
  for (const policy::LimitUse& use : admission.route()->limits) {
    if (std::ranges::count(admission.charges(), use.limit, &policy::Charge::limit) > 0) continue;
    const char* const reason = admission.is_preflight()               ? "a preflight is free"
                               : caller.is_exempt(*admission.route()) ? "the caller is exempt"
                               : !caller.meets(use.terms.when) ? "its \"when\" does not match"
                                                               : "the key is missing";
    text += std::format("skipped   {}: {}\n", use.limit->name, reason);
  }
  return text;
}

std::string describe_result(const policy::Snapshot& snapshot, policy::Admission& admission,
                            http::RequestHead& head) {
  if (admission.outcome() == Outcome::allowed) {
    admission.rewrite(head);
    return std::format("forwarded to {} as {} {}{}, while its limits have room\n",
                       snapshot.settings.upstreams[admission.route()->upstream].name, head.method,
                       head.target,
                       admission.withholds_headers() ? " without request_headers" : "");
  }
  if (admission.outcome() == Outcome::usage) return "answered with the caller's usage\n";
  if (admission.outcome() == Outcome::limited) return "always refused: it can never fit\n";
  http::Reply reply;
  admission.write_reply(reply);
  return std::format("{} {}", reply.head.status, reply.body.empty() ? "\n" : reply.body);
}

}  // namespace

std::string explanation(policy::Snapshot& snapshot, const SampleRequest& sample) {
  const auto address = IpAddress::parse(sample.ip);
  if (!address) throw std::invalid_argument("--ip takes an IPv4 or IPv6 address");
  const http::Peer peer{*address, sample.ip};
  http::RequestHead head;
  make_head(sample, head);

  limit::Registry registry;
  snapshot.bind(registry);
  NoWaker waker;
  policy::Gate gate(waker);
  policy::Admission admission(gate);
  const Instant now = Instant::now();
  if (admission.begin(snapshot, head, peer, 0, now).action == policy::Step::Action::read_body) {
    admission.on_body(sample.body, now);
  }
  policy::Selector selector;
  selector.begin({&snapshot, &head, &peer, sample.body, now.wall}, head.method);
  policy::Caller& caller = selector.caller();

  const policy::Route* const route = admission.route();
  std::string text = std::format("route     {}\n", route != nullptr ? route->name : "none");
  text += describe_caller(snapshot, caller) +
          (admission.outcome() == Outcome::usage ? "" : describe_charges(snapshot, admission));
  if (admission.outcome() == Outcome::allowed) text += describe_passed_over(admission, caller);
  text += "result    " + describe_result(snapshot, admission, head);
  admission.finish(false, now);
  return text;
}

int explain(const std::string& config_path, const SampleRequest& sample) {
  const auto snapshot = load_or_report(config_path);
  if (!snapshot) return 2;
  try {
    std::print("{}", explanation(*snapshot, sample));
    return 0;
  } catch (const std::invalid_argument& error) {
    std::print(stderr, "{}\n", error.what());
    return 2;
  }
}

}  // namespace penstock::app
