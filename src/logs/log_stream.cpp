#include "logs/log_stream.hpp"

#include <algorithm>
#include <format>
#include <set>

#include "base/text.hpp"
#include "base/unicode.hpp"

namespace penstock::logs {
namespace {

constexpr std::size_t longest_sample = 70;
constexpr std::size_t largest_kept_text = 512;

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
  const std::size_t end = std::min({line.find_first_of("\"?="), line.find(" /"), longest_sample});
  return printable(trim(line.substr(0, end))) + (end < line.size() ? " ..." : "");
}

}  // namespace

LogStream::LogStream(const std::vector<std::string>& paths, Contents wanted)
    : contents_(std::move(wanted)), parser_(contents_) {
  std::set<std::pair<std::uint64_t, std::uint64_t>> identities;
  for (const std::string& path : paths) {
    turns_.emplace_back(WallTime(), files_.size());
    const LineReader& file = files_.emplace_back(path);
    if (!identities.insert(file.identity()).second) {
      throw BadInput(file.name() + " is given twice, which would count its requests twice");
    }
  }
}

std::span<Entry* const> LogStream::next_batch() {
  batch_.swap(previous_batch_);
  spare_.insert(spare_.end(), batch_.rbegin(), batch_.rend());
  batch_.clear();
  while (batch_.empty() && !(turns_.empty() && held_.empty())) {
    const std::size_t earlier = held_.size();
    read_batch();
    if (!std::ranges::is_sorted(held_)) std::ranges::sort(held_);
    hand_out(turns_.empty() ? held_.size() : earlier);
  }
  return batch_;
}

void LogStream::read_batch() {
  for (std::size_t count = 0, bytes = 0;
       !turns_.empty() && count < batch_lines && bytes < batch_bytes;) {
    std::ranges::pop_heap(turns_, std::greater());
    Entry& entry = spare_entry();
    if (!read_entry(turns_.back().second, entry)) {
      turns_.pop_back();
      continue;
    }
    turns_.back().first = entry.time;
    std::ranges::push_heap(turns_, std::greater());
    held_.push_back({entry.time, lines_, &entry});
    spare_.pop_back();
    ++count;
    bytes += entry.text.size();
  }
}

Entry& LogStream::spare_entry() {
  if (spare_.empty()) spare_.push_back(&entry_store_.emplace_back());
  if (spare_.size() >= 8) prefetch(spare_.end()[-4], spare_.end()[-8]);
  Entry& entry = *spare_.back();
  if (entry.text.capacity() > largest_kept_text) std::string().swap(entry.text);
  return entry;
}

bool LogStream::read_entry(std::size_t file, Entry& entry) {
  while (const auto whole_line = files_[file].next()) {
    const std::string_view line = without_padding(*whole_line);
    if (line.empty()) continue;
    ++lines_;
    entry.place = {file, files_[file].line_number()};
    auto flaw = whole_line->size() >= LineReader::max_line_size ? Flaw::too_long
                                                                : parser_.parse(line, entry);
    // Replayed now, an old request would crowd out those that it never met.
    if (!flaw && entry.time < last_logged_) flaw = Flaw::out_of_order;
    if (!flaw) return true;
    omit(*flaw, entry.place, line);
  }
  return false;
}

void LogStream::omit(Flaw flaw, Place place, std::string_view line) {
  Omission& omission = omissions_[flaw];
  if (++omission.count <= Omission::most_samples) {
    omission.samples.push_back({place, safe_start(line)});
  }
}

// Requests that share a timestamp of whole seconds are spread evenly over that second, in the
// order they were logged, and are handed out together.
void LogStream::hand_out(std::size_t count) {
  auto next = held_.begin();
  while (batch_.size() < count) {
    last_logged_ = next->time;
    const auto end =
        std::find_if(next, held_.end(), [&](const auto& one) { return one.time != last_logged_; });
    const Duration step = Duration(std::chrono::seconds(1)) / (end - next);
    for (Duration offset{}; next != end; ++next, offset += step) {
      Entry& entry = *batch_.emplace_back(next->entry);
      if (entry.is_in_whole_seconds) {
        entry.time += offset;
        ++coarse_entries_;
      }
      entry.time = last_given_ = std::max(entry.time, last_given_);
    }
  }
  entries_ += batch_.size();
  held_.erase(held_.begin(), next);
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

std::string LogStream::describe(Place place) const {
  return std::format("{}:{}", files_[place.file].name(), place.line);
}

}  // namespace penstock::logs
