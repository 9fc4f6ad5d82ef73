#pragma once

#include <boost/json/fwd.hpp>

#include "admission/context.hpp"
#include "http/reply.hpp"

// Puts a decision into HTTP.
namespace penstock::admission {

inline constexpr std::string_view body_too_large =
    "The request's body is too large for this route.";

// For a request that is not forwarded: fills a cleared reply with all but Date and Content-Length.
void write_reply(const RequestContext& context, http::Reply& reply);

// For a forwarded request: adds the rate-limit fields to its response.
void add_response_fields(const RequestContext& context, http::ResponseHead& head, Instant now);

// Adds `limit`, `used`, `remaining` and `reset`, with null for what does not apply.
void add_usage(boost::json::object& object, const limit::DecisionEntry& entry);

}  // namespace penstock::admission
