#pragma once

#include "logs/json_format.hpp"
#include "logs/text_format.hpp"
#include "logs/timestamp.hpp"

namespace penstock::logs {

// Makes an entry of a line in any format, and notes in `contents` what the line records.
class LineParser {
 public:
  // Its columns must stay in place.
  explicit LineParser(Contents& contents) : contents_(contents), text_(contents), json_(contents) {}

  std::optional<Flaw> parse(std::string_view line, Entry& entry);

 private:
  bool read_time(Entry& entry);
  bool read_request();
  bool read_address(Entry& entry);
  void write_text(Entry& entry);

  Contents& contents_;
  TextFormat text_;
  JsonFormat json_;
  TimestampParser timestamps_;
  LineFields fields_;
};

}  // namespace penstock::logs
