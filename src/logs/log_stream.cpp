#include "logs/log_stream.hpp"

#include <algorithm>
#include <cassert>
#include <format>
#include <set>

#include "base/text.hpp"
#include "base/unicode.hpp"

namespace penstock::logs {
namespace {

constexpr std::size_t max_sample_length = 70;
constexpr std::size_t max_reused_capacity = 512;

// Files that were joined keep their byte-order marks, and one that was truncated while open starts
// with zeros.
std::string_view without_padding(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  while (line.starts_with('\0')) line.remove_prefix(1);
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return trim(line);
}

std::string safe_start(std::string_view line) {
  if (line.starts_with('{')) return {};
  const std::size_t end =
      std::min({line.find_first_of("\"?="), line.find(" /"), max_sample_length});
  return printable(trim(line.substr(0, end))) + (end < line.size() ? " ..." : "");
}

}  // namespace

std::string_view describe(SkipReason reason) {
  switch (reason) {
    case SkipReason::unknown_format: return "not in the common, combined or JSON-lines format";
    case SkipReason::bad_json: return "not valid JSON (nginx needs escape=json in its log_format)";
    case SkipReason::no_time: return "no time that can be read";
    case SkipReason::no_request: return "no HTTP method and path";
    case SkipReason::bad_address: return "the client is not an IP address";
    case SkipReason::too_long: return "1 MiB or longer";
    case SkipReason::out_of_order: break;
  }
  return "too far out of order (name each log instead of joining them)";
}

LogStream::LogStream(const std::vector<std::string>& paths, LogSchema wanted)
    : schema_(std::move(wanted)), parser_(schema_) {
  std::set<std::pair<std::uint64_t, std::uint64_t>> identities;
  for (const std::string& path : paths) {
    cursors_.emplace_back(WallTime(), files_.size());
    const LineReader& file = files_.emplace_back(path);
    if (!identities.insert(file.identity()).second) {
      throw BadInput(file.name() + " is given twice, which would count its requests twice");
    }
  }
}

std::span<LogEntry* const> LogStream::next_batch() {
  batch_.swap(previous_batch_);
  spare_.insert(spare_.end(), batch_.rbegin(), batch_.rend());
  batch_.clear();
  while (batch_.empty() && !(cursors_.empty() && pending_.empty())) {
    const std::size_t earlier = pending_.size();
    read_batch();
    if (!std::ranges::is_sorted(pending_)) std::ranges::sort(pending_);
    fill_batch(cursors_.empty() ? pending_.size() : earlier);
  }
  return batch_;
}

void LogStream::read_batch() {
  for (std::size_t count = 0, bytes = 0;
       !cursors_.empty() && count < batch_lines && bytes < batch_bytes;) {
    std::ranges::pop_heap(cursors_, std::greater());
    LogEntry& entry = spare_entry();
    if (!read_entry(cursors_.back().second, entry)) {
      cursors_.pop_back();
      continue;
    }
    cursors_.back().first = entry.time;
    std::ranges::push_heap(cursors_, std::greater());
    pending_.push_back({entry.time, lines_, &entry});
    spare_.pop_back();
    ++count;
    bytes += entry.text.size();
  }
}

LogEntry& LogStream::spare_entry() {
  if (spare_.empty()) spare_.push_back(&entry_store_.emplace_back());
  if (spare_.size() >= 8) prefetch(spare_.end()[-4], spare_.end()[-8]);
  LogEntry& entry = *spare_.back();
  if (entry.text.capacity() > max_reused_capacity) std::string().swap(entry.text);
  return entry;
}

bool LogStream::read_entry(std::size_t file, LogEntry& entry) {
  while (const auto whole_line = files_[file].next()) {
    const std::string_view line = without_padding(*whole_line);
    if (line.empty()) continue;
    ++lines_;
    entry.location = {file, files_[file].line_number()};
    auto reason = whole_line->size() >= LineReader::max_line_size ? SkipReason::too_long
                                                                  : parser_.parse(line, entry);
    // Replayed now, an old request would compete with requests that came long after it.
    if (!reason && entry.time < last_logged_) reason = SkipReason::out_of_order;
    if (!reason) return true;
    skip(*reason, entry.location, line);
  }
  return false;
}

void LogStream::skip(SkipReason reason, LineLocation location, std::string_view line) {
  SkippedLines& skipped = skipped_[reason];
  if (++skipped.count <= SkippedLines::max_samples) {
    skipped.samples.push_back({describe(location), safe_start(line)});
  }
}

// Requests that share a timestamp of whole seconds are spread evenly over that second, in the
// order they were logged, and go into the same batch.
void LogStream::fill_batch(std::size_t count) {
  assert(count <= pending_.size());
  auto next = pending_.begin();
  while (batch_.size() < count) {
    last_logged_ = next->time;
    const auto end = std::find_if(next, pending_.end(),
                                  [&](const auto& one) { return one.time != last_logged_; });
    const Duration step = Duration(std::chrono::seconds(1)) / (end - next);
    for (Duration offset{}; next != end; ++next, offset += step) {
      LogEntry& entry = *batch_.emplace_back(next->entry);
      if (entry.is_in_whole_seconds) {
        entry.time += offset;
        ++coarse_entries_;
      }
      entry.time = last_assigned_ = std::max(entry.time, last_assigned_);
    }
  }
  entries_ += batch_.size();
  pending_.erase(pending_.begin(), next);
}

std::optional<double> LogStream::share_read() const {
  double read = 0;
  double whole = 1;
  for (const LineReader& file : files_) {
    if (!file.size()) return std::nullopt;
    read += static_cast<double>(file.position());
    whole += static_cast<double>(*file.size());
  }
  return std::min(read / whole, 1.0);
}

std::string LogStream::describe(LineLocation location) const {
  return std::format("{}:{}", files_[location.file].name(), location.line);
}

}  // namespace penstock::logs
