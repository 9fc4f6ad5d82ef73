#include "admission/replies.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cassert>

#include "admission/rate_limit_fields.hpp"

namespace penstock::admission {
namespace {

constexpr std::string_view exposed_fields =
    "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, "
    "X-RateLimit-Reset";

// Lets a page on the request's origin read one of the gateway's own replies.
void allow_origin(const RefusalReply& refusal, const http::RequestHead& request,
                  http::ResponseHead& head) {
  const auto origin = request.fields.find(http::FieldId::origin);
  if (!origin) return;
  const auto listed = std::ranges::find_if(refusal.cors_origins, [&](const std::string& one) {
    return equals_ignoring_case(one, *origin);
  });
  if (listed == refusal.cors_origins.end()) {
    head.fields.add("Access-Control-Allow-Origin", "*");
  } else {
    head.fields.add("Access-Control-Allow-Origin", *listed);
    head.fields.add("Access-Control-Allow-Credentials", "true");
  }
  head.fields.add("Access-Control-Expose-Headers", exposed_fields);
  head.fields.add("Vary", "Origin");
}

void write_key_problem(const MatchResult& match, http::Reply& reply) {
  if (match.is_body_unreadable) {
    return http::write_problem(reply, 415, "This route takes only uncompressed bodies, in UTF-8.");
  }
  const identity::KeySource& source = *match.faulty_source;
  const std::string key =
      source.kind == identity::KeySource::Kind::client ? "a known key" : "the " + source.describe();
  if (match.outcome == Outcome::bad_key) {
    return http::write_problem(reply, 400, "The request gives " + key + " twice, differently.");
  }
  reply.head.fields.add("WWW-Authenticate", "Bearer");
  http::write_problem(reply, 401, "The request needs " + key + ".");
}

void write_usage_preflight(const http::RequestHead& request, http::ResponseHead& head) {
  head.status = 204;
  const auto asked = request.fields.find("Access-Control-Request-Headers");
  if (asked) head.fields.add("Access-Control-Allow-Headers", head.arena.copy(*asked));
}

void write_usage(const RequestContext& context, http::Reply& reply) {
  if (context.match.is_preflight) return write_usage_preflight(*context.request.head, reply.head);
  const Identity& caller = context.match.caller;
  boost::json::object usage;
  if (caller.client != nullptr) usage["client"] = caller.client->name;
  if (!context.policy->identity.client_keys.empty()) usage["plan"] = caller.plans;
  boost::json::array& limits = usage["limits"].emplace_array();
  for (const auto& [matched, entry] : context.limits()) {
    boost::json::object one{{"name", matched.limit->name}};
    add_usage(one, entry);
    if (matched.limit->is_per(identity::KeySource::Kind::route)) one["route"] = matched.route->name;
    limits.push_back(std::move(one));
  }
  reply.head.status = 200;
  reply.head.fields.add("Content-Type", "application/json");
  reply.head.fields.add("Cache-Control", "no-store");
  reply.body = reply.head.arena.join(boost::json::serialize(usage), "\n");
}

}  // namespace

void write_reply(const RequestContext& context, http::Reply& reply) {
  assert(context.stage == RequestContext::Stage::replying);
  const Route* const route = context.match.route;
  const RefusalReply& refusal = route != nullptr ? route->refusal : context.policy->refusal;
  switch (context.outcome) {
    case Outcome::limited: write_refusal(context, refusal, reply); break;
    case Outcome::usage: write_usage(context, reply); break;
    case Outcome::no_route: http::write_problem(reply, 404, "No route takes this request."); break;
    case Outcome::too_large: http::write_problem(reply, 413, body_too_large); break;
    case Outcome::bad_request:
      http::write_problem(reply, 400, "Servers could read this path in too many different ways.");
      break;
    case Outcome::store_down:
      reply.head.fields.add("Retry-After", "1");
      http::write_problem(reply, 503, "The rate limits cannot be checked at the moment.");
      break;
    default: write_key_problem(context.match, reply);
  }
  allow_origin(refusal, *context.request.head, reply.head);
}

void add_response_fields(const RequestContext& context, http::ResponseHead& head, Instant now) {
  const std::size_t field_count = head.fields.size();
  add_limit_fields(context, head, now);
  // A page that may read the upstream's response may read these too.
  if (head.fields.size() > field_count && context.request.head->fields.has(http::FieldId::origin) &&
      head.fields.find("Access-Control-Allow-Origin")) {
    head.fields.add("Access-Control-Expose-Headers", exposed_fields);
  }
}

void add_usage(boost::json::object& object, const limit::DecisionEntry& entry) {
  using boost::json::value;
  const limit::Usage& usage = entry.result.usage;
  const bool is_unlimited = entry.rule().quota == limit::unlimited;
  const auto reset = std::chrono::ceil<std::chrono::seconds>(usage.reset);
  object["limit"] = is_unlimited ? value() : value(entry.rule().capacity);
  object["used"] = usage.used;
  object["remaining"] = is_unlimited ? value() : value(usage.remaining);
  object["reset"] = entry.check.is_concurrency() ? value() : value(reset.count());
}

}  // namespace penstock::admission
