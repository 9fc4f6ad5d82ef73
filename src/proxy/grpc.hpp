#pragma once

#include "http/reply.hpp"

// A gRPC client reads no HTTP status and no problem document, so the gateway's own replies are
// translated for it.
namespace penstock::proxy {

bool is_grpc(const http::RequestHead& request);

// Whether the response is one that ends with a status in its trailers. gRPC-Web's does not.
bool ends_with_grpc_status(const http::ResponseHead& response);
// Adds the gRPC status that corresponds to this HTTP one.
void add_grpc_status(http::Head& head, unsigned status);

// `over_limit` marks a refusal, whose status the config may have changed.
void translate_for_grpc(http::Reply& reply, const http::RequestHead& request, bool over_limit);

}  // namespace penstock::proxy
