// The part of Admission that words the gateway's own replies.

#include "policy/admission.hpp"
#include "policy/describe.hpp"
#include "policy/report.hpp"

namespace penstock::policy {
namespace {

std::string describe_key(const Source& source) {
  return source.kind == Source::Kind::client ? "a known key" : "the " + describe(source);
}

}  // namespace

Report Admission::report(Instant now) const {
  return {*snapshot_, charges_, petition_.claims, now};
}

void Admission::write_reply(http::Reply& reply) {
  const Refusal& refusal = route_ != nullptr ? route_->refusal : snapshot_->refusal;
  switch (outcome_) {
    case Outcome::limited: report(decided_at_).write_refusal(refusal, reply); break;
    case Outcome::usage: write_usage(reply); break;
    case Outcome::no_route: http::write_problem(reply, 404, "No route takes this request."); break;
    case Outcome::too_large: http::write_problem(reply, 413, body_too_large); break;
    case Outcome::ambiguous_path:
      http::write_problem(reply, 400, "Servers could read this path in too many different ways.");
      break;
    case Outcome::unreadable_body:
      http::write_problem(reply, 415, "This route takes only uncompressed bodies, in UTF-8.");
      break;
    case Outcome::store_down:
      reply.head.fields.add("Retry-After", "1");
      http::write_problem(reply, 503, "The rate limits cannot be checked at the moment.");
      break;
    default: write_key_problem(reply);
  }
  allow_origin(refusal, *head_, reply.head);
}

void Admission::write_key_problem(http::Reply& reply) const {
  if (outcome_ == Outcome::ambiguous_key) {
    return http::write_problem(
        reply, 400, "The request gives " + describe_key(*faulty_source_) + " twice, differently.");
  }
  reply.head.fields.add("WWW-Authenticate", "Bearer");
  http::write_problem(reply, 401, "The request needs " + describe_key(*faulty_source_) + ".");
}

void Admission::write_usage(http::Reply& reply) {
  if (is_preflight_) {
    reply.head.status = 204;
    const auto asked = head_->fields.find("Access-Control-Request-Headers");
    if (asked) reply.head.fields.add("Access-Control-Allow-Headers", reply.head.arena.copy(*asked));
    return;
  }
  report(decided_at_).write_usage(client_, plan_, reply);
}

}  // namespace penstock::policy
