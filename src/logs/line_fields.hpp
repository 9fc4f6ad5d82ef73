#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "logs/log_entry.hpp"

namespace penstock::logs {

// Why a line is left out.
enum class SkipReason {
  unknown_format,
  bad_json,
  no_time,
  no_request,
  bad_address,
  too_long,
  out_of_order,
};

// What one line says, in any format, before it is checked. What it does not say is empty.
struct LineFields {
  struct Header {
    Column* column;
    std::string_view value;
  };

  std::string_view time;
  // The line was stamped when the response ended, not when the request came.
  bool time_is_end = false;
  std::optional<Duration> duration;
  // The other end of the connection.
  std::string_view address;
  // "GET /path HTTP/1.1", for what `method` and `target` do not give.
  std::string_view request_line;
  std::string_view method;
  std::string_view target;
  // For a target that has none. Absent if the log may have dropped it.
  std::optional<std::string_view> query;
  std::string_view status;
  std::vector<Header> headers;

  void clear() {
    headers.clear();
    *this = {.headers = std::move(headers)};
  }
};

}  // namespace penstock::logs
