#include "proxy/grpc.hpp"

#include "base/text.hpp"

namespace penstock::proxy {
namespace {

using http::FieldId;

// From gRPC's list of status codes.
enum Code {
  invalid_argument = 3,
  deadline_exceeded = 4,
  resource_exhausted = 8,
  unimplemented = 12,
  unavailable = 14,
  unauthenticated = 16,
};

Code code_for(unsigned status) {
  switch (status) {
    case 400: return invalid_argument;
    case 401: return unauthenticated;
    case 404: return unimplemented;
    case 408:
    case 504: return deadline_exceeded;
    case 413: return resource_exhausted;
    default: return unavailable;
  }
}

// `grpc-retry-pushback-ms` is what a client's retry policy obeys; -1 says not to retry.
void add_refusal_status(http::ResponseHead& head) {
  head.fields.add("grpc-status", head.arena.join(static_cast<int>(resource_exhausted)));
  const auto seconds = parse_number<std::uint64_t>(head.fields.find("Retry-After").value_or(""));
  head.fields.add("grpc-message",
                  seconds ? head.arena.join("Too Many Requests; retry after ", *seconds, " s")
                          : "Too Many Requests");
  head.fields.add("grpc-retry-pushback-ms", seconds ? head.arena.join(*seconds * 1000) : "-1");
}

}  // namespace

bool is_grpc(const http::RequestHead& request) {
  return starts_with_ignoring_case(request.fields.find(FieldId::content_type).value_or(""),
                                   "application/grpc");
}

bool ends_with_grpc_status(const http::ResponseHead& response) {
  const std::string_view type = response.fields.find(FieldId::content_type).value_or("");
  return response.status == 200 && !response.content_length &&
         equals_ignoring_case(type.substr(0, type.find_first_of("+;")), "application/grpc");
}

void add_grpc_status(http::Head& head, unsigned status) {
  head.fields.add("grpc-status", head.arena.join(static_cast<int>(code_for(status))));
  head.fields.add("grpc-message", http::reason_phrase(status));
}

// The result is what gRPC calls a trailers-only response: a head that ends the stream.
void translate_for_grpc(http::Reply& reply, const http::RequestHead& request, bool over_limit) {
  http::ResponseHead& head = reply.head;
  head.fields.set("Content-Type", *request.fields.find(FieldId::content_type));
  over_limit ? add_refusal_status(head) : add_grpc_status(head, head.status);
  head.status = 200;
  reply.body = {};
}

}  // namespace penstock::proxy
