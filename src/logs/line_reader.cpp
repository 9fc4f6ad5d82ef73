#include "logs/line_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <format>

#include "base/unicode.hpp"
#include "logs/log_entry.hpp"

namespace penstock::logs {
namespace {

constexpr std::size_t read_size = 64 * 1024;

struct FileSignature {
  std::string_view magic;
  std::string_view name;
  std::string_view command;
};

constexpr std::array unsupported_formats{
    FileSignature{"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat"},
    FileSignature{"\xfd\x37zXZ", "compressed with xz", "xzcat"},
    FileSignature{"BZh", "compressed with bzip2", "bzcat"},
    FileSignature{"PK\x03\x04", "a zip archive", "unzip -p"},
    FileSignature{"\xff\xfe", "in UTF-16", "iconv -f UTF-16 -t UTF-8"},
    FileSignature{"\xfe\xff", "in UTF-16", "iconv -f UTF-16 -t UTF-8"},
};

}  // namespace

LineReader::LineReader(const std::string& path)
    : name_(path == "-" ? "stdin" : printable(path)), file_(nullptr, gzclose) {
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status{};
  if (descriptor < 0 || fstat(descriptor, &status) != 0) fail(std::strerror(errno));
  file_.reset(gzdopen(descriptor, "r"));
  if (!file_) throw std::bad_alloc();
  if (S_ISDIR(status.st_mode)) fail("it is a directory; name the logs in it");
  identity_ = {status.st_dev, status.st_ino};
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
  refill();
  check_is_text();
}

std::uint64_t LineReader::position() const { return std::max<z_off_t>(gzoffset(file_.get()), 0); }

// Not gzgets(), which ends a line only at LF and cannot return one that holds a zero byte.
std::optional<std::string_view> LineReader::next() {
  while (true) {
    const std::size_t feed = searched_ = std::min(unread_.find('\n', searched_), unread_.size());
    const std::size_t end = std::min(unread_.substr(0, feed).find('\r'), feed);
    // A carriage return at the very end may be half of a CRLF.
    if (feed < unread_.size() || end + 1 < unread_.size()) {
      const std::string_view line = take(end + (end + 1 == feed ? 2 : 1)).substr(0, end);
      if (std::exchange(is_in_long_line_, false)) continue;
      ++line_number_;
      return line.substr(0, max_line_size);
    }
    if (end < max_line_size && refill()) continue;
    if (unread_.empty()) return std::nullopt;
    const std::string_view line = take(end == 0 ? 1 : end).substr(0, end);
    if (std::exchange(is_in_long_line_, true)) continue;
    ++line_number_;
    return line.substr(0, max_line_size);
  }
}

std::string_view LineReader::take(std::size_t length) {
  const std::string_view taken = unread_.substr(0, length);
  unread_.remove_prefix(taken.size());
  searched_ -= std::min(searched_, length);
  return taken;
}

bool LineReader::refill() {
  const std::size_t kept = unread_.size();
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  buffer_.resize(std::max(buffer_.size(), kept + read_size));
  const int count = gzread(file_.get(), buffer_.data() + kept, read_size);
  if (count <= 0) {
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error == Z_ERRNO) fail(std::strerror(errno));
    if (error != Z_OK) fail("its gzip data is damaged or cut short");
  }
  unread_ = {buffer_.data(), kept + count};
  return count > 0;
}

void LineReader::check_is_text() const {
  for (const auto& [magic, name, command] : unsupported_formats) {
    if (!unread_.starts_with(magic)) continue;
    fail(std::format("it is {}; try: {} FILE | penstock simulate -", name, command));
  }
}

void LineReader::fail(std::string_view reason) const {
  throw BadInput(std::format("cannot read {}: {}", name_, reason));
}

}  // namespace penstock::logs
