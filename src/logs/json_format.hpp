#pragma once

#include <memory>

#include "logs/line_fields.hpp"

namespace penstock::logs {

// One JSON object a line, with the names that nginx, Caddy, Traefik and Envoy give its fields.
class JsonFormat {
 public:
  explicit JsonFormat(LogSchema& schema);
  ~JsonFormat();

  // The fields are valid until the next call.
  std::optional<SkipReason> split(std::string_view line, LineFields& fields);

 private:
  struct Impl;
  std::unique_ptr<Impl> parser_;
};

}  // namespace penstock::logs
