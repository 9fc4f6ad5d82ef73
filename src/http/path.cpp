#include "http/path.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.hpp"

namespace penstock::http {
namespace {

// Each character in lower case, or zero if it needs the slow path.
constexpr auto simple_chars = [] {
  std::array<char, 256> chars{};
  for (std::size_t code = 0; code < chars.size(); ++code)
    chars[code] = to_lower(static_cast<char>(code));
  for (const char character : {'%', '.', ';', '\\', '#'}) chars[character] = '\0';
  return chars;
}();

// 1 for `.` and 2 for `..`, percent-encoded or not; otherwise 0.
int count_dots(std::string_view segment) {
  int dots = 0;
  for (; !segment.empty() && dots <= 2; ++dots) {
    const bool is_escaped = starts_with_ignoring_case(segment, "%2e");
    if (!is_escaped && segment.front() != '.') return 0;
    segment.remove_prefix(is_escaped ? 3 : 1);
  }
  return dots <= 2 ? dots : 0;
}

// The size of the separator that the text starts with; 0 if these flags make it none.
std::size_t separator_size(std::string_view text, PathFlags flags) {
  if (text.front() == '\\') return (flags & path_flag::backslashes) != 0 ? 1 : 0;
  if (text.front() != '%') return 0;
  const bool separates =
      ((flags & path_flag::escaped_slashes) != 0 && starts_with_ignoring_case(text, "%2f")) ||
      ((flags & path_flag::escaped_backslashes) != 0 && starts_with_ignoring_case(text, "%5c"));
  return separates ? 3 : 0;
}

std::string_view without_extension(std::string_view segment) {
  const bool has_extension = segment.ends_with(".json") || segment.ends_with(".xml");
  return has_extension ? segment.substr(0, segment.rfind('.')) : segment;
}

}  // namespace

void append_decoded(std::string& out, std::string_view text, bool is_form) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char* const digits = text.data() + at + 1;
    unsigned char code = 0;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) {
      out += static_cast<char>(code);
      at += 2;
    } else {
      out += is_form && text[at] == '+' ? ' ' : text[at];
    }
  }
}

void normalize_host(std::string& out, std::string_view host) {
  host = host.substr(0, host.find(':', host.starts_with('[') ? host.find(']') : 0));
  while (host.ends_with('.')) host.remove_suffix(1);
  out.clear();
  append_decoded(out, host);
  for (char& character : out) character = to_lower(character);
}

void NormalizedPath::read(std::string_view path, PathFlags flags) {
  size_ = path.size();
  had_dot_segments_ = false;
  relevant_flags_ = 0;
  if (read_simple(path)) return;

  // Decoding never lengthens, so the segments' views stay valid.
  text_.clear();
  segments_.clear();
  if ((flags & path_flag::fragment_dropped) != 0) path = path.substr(0, path.find('#'));

  std::string_view rest = path.substr(path.starts_with('/') ? 1 : 0);
  while (!rest.empty()) add_parts(take_until(rest, '/'), flags);
  std::erase(segments_, std::string_view());
  if ((flags & path_flag::extension_dropped) != 0 && !segments_.empty()) {
    segments_.back() = without_extension(segments_.back());
    if (segments_.back().empty()) segments_.pop_back();
  }

  find_relevant_flags(path);
  const bool may_merge_slashes =
      relevant_flags_ > path_flag::extension_dropped || path.contains("//");
  if (may_merge_slashes && text_.contains("..")) relevant_flags_ |= path_flag::slashes_merged;
}

// The fast path: one pass, for a path that has nothing to decode and that no flag affects.
bool NormalizedPath::read_simple(std::string_view path) {
  if (text_.size() < path.size()) text_.resize(path.size());
  segments_.clear();
  char* start = text_.data();
  char* end = start;
  for (const char character : path) {
    const char normalized = simple_chars[static_cast<unsigned char>(character)];
    if (normalized == '\0') return false;
    if (normalized != '/') {
      *end++ = normalized;
    } else if (end != start) {
      segments_.emplace_back(start, end);
      start = end;
    }
  }
  if (end != start) segments_.emplace_back(start, end);
  return true;
}

void NormalizedPath::add_parts(std::string_view raw, PathFlags flags) {
  for (std::size_t at = 0; flags != 0 && at < raw.size();) {
    const std::size_t size = separator_size(raw.substr(at), flags);
    if (size == 0) {
      ++at;
      continue;
    }
    add(raw.substr(0, at), flags);
    raw.remove_prefix(std::exchange(at, 0) + size);
  }
  add(raw, flags);
}

void NormalizedPath::add(std::string_view raw, PathFlags flags) {
  const std::size_t start = text_.size();
  if (!raw.contains('%')) {
    text_ += raw;
  } else {
    append_decoded(text_, raw);
  }
  for (char& character : std::span(text_).subspan(start)) character = to_lower(character);

  std::string_view segment = std::string_view(text_).substr(start);
  if ((flags & path_flag::parameters_dropped) != 0) segment = segment.substr(0, segment.find(';'));
  if (segment == "." || segment == "..") {
    had_dot_segments_ = true;
    if (segment == ".." && !segments_.empty()) segments_.pop_back();
  } else if (!segment.empty() || (flags & path_flag::slashes_merged) == 0) {
    segments_.push_back(segment);
  }
}

void NormalizedPath::find_relevant_flags(std::string_view path) {
  bool has_dot = false;
  std::ptrdiff_t backslashes = 0;
  for (const char character : text_) {
    has_dot = has_dot || character == '.';
    if (character == ';') relevant_flags_ |= path_flag::parameters_dropped;
    if (character == '/') relevant_flags_ |= path_flag::escaped_slashes;
    if (character == '\\') ++backslashes;
    if (character == '#') relevant_flags_ |= path_flag::fragment_dropped;
  }
  const std::ptrdiff_t unescaped = backslashes == 0 ? 0 : std::ranges::count(path, '\\');
  if (unescaped > 0) relevant_flags_ |= path_flag::backslashes;
  if (backslashes > unescaped) relevant_flags_ |= path_flag::escaped_backslashes;
  if (has_dot && (text_.contains(".json") || text_.contains(".xml"))) {
    relevant_flags_ |= path_flag::extension_dropped;
  }
}

bool NormalizedPath::may_hide_dot_segment() const {
  return std::ranges::any_of(segments_, [](std::string_view segment) {
    return segment.starts_with("..") || segment.contains("/..") || segment.contains("\\..");
  });
}

bool starts_like_authority(std::string_view target) {
  return target.starts_with("//") || target.starts_with("/\\");
}

std::string_view resolve_dot_segments(std::string_view target, Arena& arena) {
  std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(path.size());
  char* const out = arena.allocate(target.size());
  std::size_t size = 0;
  while (!path.empty()) {
    const std::string_view with_slash = path.substr(0, path.find('/', 1));
    path.remove_prefix(with_slash.size());
    const int dots = count_dots(with_slash.substr(1));
    if (dots == 2 && size > 0) size = std::string_view(out, size).rfind('/');
    if (dots == 0) size += with_slash.copy(out + size, with_slash.size());
    if (dots > 0 && path.empty()) out[size++] = '/';
  }
  return {out, size + query.copy(out + size, query.size())};
}

std::string_view strip_segments(std::string_view target, std::size_t count, Arena& arena) {
  for (; count > 0; --count) {
    target.remove_prefix(
        std::min(target.find_first_of("/?", target.find_first_not_of('/')), target.size()));
  }
  return target.starts_with('/') ? target : arena.join("/", target);
}

}  // namespace penstock::http
