#pragma once

#include <bit>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"

// Normalization of paths and hosts, so that equivalent URLs compare equal.
namespace penstock::http {

// Appends the text with its valid %XX escapes decoded, and `+` as a space if it is a form's.
void append_decoded(std::string& out, std::string_view text, bool is_form = false);

// Sets `out` to the host in lower case, without port or final dot.
void normalize_host(std::string& out, std::string_view host);

// Servers differ in how they parse a path. Each flag is one such difference, and each set of flags
// is one way to parse.
using PathFlags = unsigned;
namespace path_flag {
inline constexpr PathFlags extension_dropped = 1;   // /login.json is /login
inline constexpr PathFlags parameters_dropped = 2;  // /login;v=1 is /login
inline constexpr PathFlags fragment_dropped = 4;    // /login#x is /login
// Some servers split segments at each of these three, independently of the other two.
inline constexpr PathFlags escaped_slashes = 8;  // %2F
inline constexpr PathFlags backslashes = 16;
inline constexpr PathFlags escaped_backslashes = 32;  // %5C
inline constexpr PathFlags slashes_merged = 64;       // before `..` is resolved: /a//../b is /b
}  // namespace path_flag

// A path's segments: decoded, in lower case, with dot segments resolved and empty ones dropped.
// Made to be reused; the segments hold until the next read().
class NormalizedPath {
 public:
  // If any flag is set, the path must have no dot segments left: see resolve_dot_segments().
  void read(std::string_view path, PathFlags flags = 0);

  std::span<const std::string_view> segments() const { return segments_; }
  bool had_dot_segments() const { return had_dot_segments_; }
  // The flags that might change the result for the path that was read.
  PathFlags relevant_flags() const { return relevant_flags_; }
  // Each flag doubles the number of ways to parse. No legitimate path has this many, or so many at
  // such a size.
  bool is_too_ambiguous() const {
    const int count = std::popcount(relevant_flags_);
    return count > 5 || size_ << count > 128 * 1024;
  }
  // Whether some server might find a `..` in it, behind an odd separator or before other text.
  bool may_hide_dot_segment() const;

 private:
  bool read_simple(std::string_view path);
  void add_parts(std::string_view raw, PathFlags flags);
  void add(std::string_view raw, PathFlags flags);
  void find_relevant_flags(std::string_view path);

  std::string text_;
  std::vector<std::string_view> segments_;
  bool had_dot_segments_ = false;
  PathFlags relevant_flags_ = 0;
  std::size_t size_ = 0;
};

// The target with its `.` and `..` segments resolved, percent-encoded or not, and nothing else
// changed.
std::string_view resolve_dot_segments(std::string_view target, Arena& arena);

// Whether a URL parser would take its first segment for a host, as it does in //example.com/a.
bool starts_like_authority(std::string_view target);

// The target without its first `count` segments that are not empty.
std::string_view strip_segments(std::string_view target, std::size_t count, Arena& arena);

}  // namespace penstock::http
