#pragma once

#include <memory>

#include "logs/line_fields.hpp"

namespace penstock::logs {

// One JSON object a line, with the names that nginx, Caddy, Traefik and Envoy give its fields.
class JsonFormat {
 public:
  explicit JsonFormat(Contents& contents);
  ~JsonFormat();

  // The fields hold until the next call.
  std::optional<Flaw> split(std::string_view line, LineFields& fields);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace penstock::logs
