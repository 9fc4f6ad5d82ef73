#pragma once

#include <array>

#include "base/arena.hpp"
#include "logs/json_key.hpp"
#include "logs/line_fields.hpp"

namespace penstock::logs {

// The common log format, and those that extend it:
//
//   [HOST:PORT] ADDRESS - USER [TIME] "REQUEST" STATUS SIZE ["REFERER" "AGENT" ["FORWARDED-FOR"]]
//
// After that may come NAME=VALUE pairs, as in Penstock's own log, named as the keys of a JSON log.
class TextFormat {
 public:
  explicit TextFormat(LogSchema& schema);

  // The fields are valid until the next call.
  std::optional<SkipReason> split(std::string_view line, LineFields& fields);

 private:
  void read_pairs(std::string_view text, LineFields& fields);
  std::optional<std::string_view> take_quoted(std::string_view& text);
  std::string_view unescape(std::string_view text);

  LogSchema& schema_;
  JsonKey names_;
  // The headers that may follow the size, in order; null for those that nothing reads.
  std::array<Column*, 3> trailing_;
  Arena arena_;
};

}  // namespace penstock::logs
