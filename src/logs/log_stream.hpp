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
struct Omission {
  static constexpr std::size_t most_samples = 3;

  struct Sample {
    Place place;
    // The line up to where a key might begin, fit to be shown. May be empty.
    std::string start;
  };

  std::uint64_t count = 0;
  std::vector<Sample> samples;
};

// The requests of several logs, as one stream in order of time.
class LogStream {
 public:
  // How far ahead it reads, and so how far from its place a line may stand.
  static constexpr std::size_t batch_lines = 50'000;
  static constexpr std::size_t batch_bytes = 32 << 20;

  // Looks for the columns of `wanted`. Throws BadInput, here or later, if a file cannot be read.
  LogStream(const std::vector<std::string>& paths, Contents wanted);
  LogStream(const LogStream&) = delete;
  LogStream& operator=(const LogStream&) = delete;

  // Empty at the end. The entries hold until the call after the next, so that one batch
  // can be replayed while another is read.
  std::span<Entry* const> next_batch();

  const Contents& contents() const { return contents_; }
  const std::map<Flaw, Omission>& omissions() const { return omissions_; }
  // Not counting blank ones.
  std::uint64_t lines() const { return lines_; }
  bool is_in_whole_seconds() const { return 2 * coarse_entries_ > entries_; }
  // From 0 to 1; unknown for a pipe.
  std::optional<double> share_read() const;
  // "access.log:12"
  std::string describe(Place place) const;

 private:
  // A file, by the time of the entry last read from it.
  using Turn = std::pair<WallTime, std::size_t>;

  struct Held {
    WallTime time;
    // Keeps entries of one time in the order they were read.
    std::uint64_t serial;
    Entry* entry;

    friend auto operator<=>(const Held&, const Held&) = default;
  };

  void read_batch();
  Entry& spare_entry();
  bool read_entry(std::size_t file, Entry& entry);
  void omit(Flaw flaw, Place place, std::string_view line);
  void hand_out(std::size_t count);

  std::vector<LineReader> files_;
  // A heap, with the file that is furthest behind on top.
  std::vector<Turn> turns_;
  Contents contents_;
  LineParser parser_;

  std::deque<Entry> entry_store_;
  std::vector<Entry*> spare_;
  std::vector<Held> held_;
  std::vector<Entry*> batch_;
  std::vector<Entry*> previous_batch_;
  // Of the last entry handed out: the time in the log, and the time it was given.
  WallTime last_logged_;
  WallTime last_given_;

  std::map<Flaw, Omission> omissions_;
  std::uint64_t lines_ = 0;
  std::uint64_t entries_ = 0;
  std::uint64_t coarse_entries_ = 0;
};

}  // namespace penstock::logs
