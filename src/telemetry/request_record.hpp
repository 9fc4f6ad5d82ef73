#pragma once

#include <optional>
#include <string_view>

#include "admission/outcome.hpp"
#include "base/time.hpp"
#include "http/fields.hpp"

namespace penstock::telemetry {

// A request as the access log may show it, with its keys masked. The views point into its head.
struct LoggedRequest {
  std::string_view id;
  std::string_view method;
  std::string_view target;
  std::string_view version;
  std::string_view host;
  std::string_view referer;
  std::string_view user_agent;
  // What else a replay needs.
  http::Fields fields;
};

// What happened to one request. Made to be reused.
struct RequestRecord {
  Instant arrival;
  std::optional<admission::Outcome> outcome;
  std::optional<SteadyTime> forwarded;
  // When the upstream's final head came.
  std::optional<SteadyTime> answered;
  std::string_view server;
  // The status sent to the client, or 0 if none was.
  unsigned status = 0;
  std::uint64_t body_bytes = 0;
  // Filled in only when there is an access log.
  LoggedRequest request;

  void begin(Instant now) {
    arrival = now;
    outcome.reset();
    forwarded.reset();
    answered.reset();
    server = {};
    status = 0;
    body_bytes = 0;
  }
};

}  // namespace penstock::telemetry
