#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct gzFile_s;

namespace penstock::logs {

// The lines of a file, which may be compressed with gzip. Throws BadInput if it cannot be read.
class LineReader {
 public:
  // Of a longer line, only this much is returned.
  static constexpr std::size_t max_line_size = 1 << 20;

  // `-` is standard input.
  explicit LineReader(const std::string& path);

  // Without its ending, which is LF, CRLF or CR. Valid until the next call.
  std::optional<std::string_view> next();

  // Safe to print.
  const std::string& name() const { return name_; }
  std::uint64_t line_number() const { return line_number_; }
  // The same for every path that leads to this file.
  std::pair<std::uint64_t, std::uint64_t> identity() const { return identity_; }
  // In the file's own bytes. A pipe has no size.
  std::optional<std::uint64_t> size() const { return size_; }
  std::uint64_t position() const;

 private:
  std::string_view take(std::size_t length);
  bool refill();
  void check_is_text() const;
  [[noreturn]] void fail(std::string_view reason) const;

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::pair<std::uint64_t, std::uint64_t> identity_;
  std::optional<std::uint64_t> size_;

  std::vector<char> buffer_;
  std::string_view unread_;
  // How much of `unread_` is known to hold no line feed.
  std::size_t searched_ = 0;
  bool is_in_long_line_ = false;
  std::uint64_t line_number_ = 0;
};

}  // namespace penstock::logs
