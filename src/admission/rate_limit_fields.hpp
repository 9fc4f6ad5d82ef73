#pragma once

#include "admission/context.hpp"
#include "http/reply.hpp"

// Tells a client how much it has left. The RateLimit fields follow
// draft-ietf-httpapi-ratelimit-headers-10, and are formatted nowhere else.
namespace penstock::admission {

// For an admitted request. Of the upstream's X-RateLimit-* and ours, the tighter set stays.
void add_limit_fields(const RequestContext& context, http::ResponseHead& head, Instant now);

void write_refusal(const RequestContext& context, const RefusalReply& refusal, http::Reply& reply);

}  // namespace penstock::admission
