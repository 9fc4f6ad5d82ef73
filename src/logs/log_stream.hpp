#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "logs/line_parser.hpp"
#include "logs/line_reader.hpp"

namespace penstock::logs {

// The lines that were left out for one reason.
struct SkippedLines {
  static constexpr std::size_t max_samples = 3;

  struct Sample {
    // "access.log:12"
    std::string location;
    // The line up to where a key might begin, safe to print. May be empty.
    std::string start;
  };

  std::uint64_t count = 0;
  std::vector<Sample> samples;
};

std::string_view describe(SkipReason reason);

// The requests of several logs, as one stream in order of time.
class LogStream {
 public:
  // How far ahead it reads, and so how far out of order a line may be.
  static constexpr std::size_t batch_lines = 50'000;
  static constexpr std::size_t batch_bytes = 32 << 20;

  // Looks for the columns of `wanted`. Throws BadInput, here or later, if a file cannot be read.
  LogStream(const std::vector<std::string>& paths, LogSchema wanted);
  LogStream(const LogStream&) = delete;
  LogStream& operator=(const LogStream&) = delete;

  // Empty at the end. The entries are valid until the call after the next, so that one batch
  // can be replayed while another is read.
  std::span<LogEntry* const> next_batch();

  const LogSchema& schema() const { return schema_; }
  const std::map<SkipReason, SkippedLines>& skipped() const { return skipped_; }
  // Not counting blank ones.
  std::uint64_t lines() const { return lines_; }
  bool is_in_whole_seconds() const { return 2 * coarse_entries_ > entries_; }
  // From 0 to 1; unknown for a pipe.
  std::optional<double> share_read() const;
  // "access.log:12"
  std::string describe(LineLocation location) const;

 private:
  // A file, by the time of the entry last read from it.
  using FileCursor = std::pair<WallTime, std::size_t>;

  struct PendingEntry {
    WallTime time;
    // Keeps entries of one time in the order they were read.
    std::uint64_t serial;
    LogEntry* entry;

    friend auto operator<=>(const PendingEntry&, const PendingEntry&) = default;
  };

  void read_batch();
  LogEntry& spare_entry();
  bool read_entry(std::size_t file, LogEntry& entry);
  void skip(SkipReason reason, LineLocation location, std::string_view line);
  void fill_batch(std::size_t count);

  std::vector<LineReader> files_;
  // A heap, with the file that is furthest behind on top.
  std::vector<FileCursor> cursors_;
  LogSchema schema_;
  LineParser parser_;

  std::deque<LogEntry> entry_store_;
  std::vector<LogEntry*> spare_;
  std::vector<PendingEntry> pending_;
  std::vector<LogEntry*> batch_;
  std::vector<LogEntry*> previous_batch_;
  // Of the last entry handed out: the time in the log, and the time it was given.
  WallTime last_logged_;
  WallTime last_assigned_;

  std::map<SkipReason, SkippedLines> skipped_;
  std::uint64_t lines_ = 0;
  std::uint64_t entries_ = 0;
  std::uint64_t coarse_entries_ = 0;
};

}  // namespace penstock::logs
