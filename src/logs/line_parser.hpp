#pragma once

#include "logs/json_format.hpp"
#include "logs/text_format.hpp"
#include "logs/timestamp.hpp"

namespace penstock::logs {

// Parses a line in any format, and marks in `schema` which fields the line has.
class LineParser {
 public:
  // The columns of `schema` must not move.
  explicit LineParser(LogSchema& schema) : schema_(schema), text_(schema), json_(schema) {}

  std::optional<SkipReason> parse(std::string_view line, LogEntry& entry);

 private:
  bool read_time(LogEntry& entry);
  bool read_request();
  void write_text(LogEntry& entry);

  LogSchema& schema_;
  TextFormat text_;
  JsonFormat json_;
  TimestampParser timestamps_;
  LineFields fields_;
};

}  // namespace penstock::logs
