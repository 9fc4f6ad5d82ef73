
#include <format>

#include "base/text.hpp"
#include "fuzz/target.hpp"
#include "http/path.hpp"

namespace penstock::fuzz {
namespace {

std::string segments_of(const http::NormalizedPath& path, std::size_t skipped = 0) {
  return join(path.segments().subspan(skipped), "\n/");
}

std::string variant_of(std::string_view path, http::PathFlags flags = 0) {
  static http::NormalizedPath reused;
  reused.read(path, flags);
  return segments_of(reused);
}

// Every third letter escaped, and the others in upper case.
std::string respelled(std::string_view path) {
  std::string text;
  for (std::size_t at = 0; at < path.size(); ++at) {
    const char letter = path[at];
    if (letter != '/' && at % 3 == 0) {
      text += std::format("%{:02X}", static_cast<unsigned char>(letter));
    } else {
      text += letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    }
  }
  return text;
}

void check_quirks(std::string_view path) {
  http::NormalizedPath plain;
  plain.read(path);
  for (http::PathFlags flags = 1; flags < 2 * http::path_flag::slashes_merged; ++flags) {
    require_same(variant_of(path, flags), variant_of(path, flags & plain.relevant_flags()),
                 "a quirk that is said to be impossible changes nothing");
  }
}

void check_path(std::string_view input) {
  const std::string target = "/" + std::string(input);
  const auto path_of = [](std::string_view text) { return take_until(text, '?'); };
  const std::string_view path = path_of(target);
  http::NormalizedPath plain;
  plain.read(path);
  if (!path.contains('%')) {
    require_same(segments_of(plain), variant_of(respelled(path)), "spelling plays no part");
  }

  Arena arena;
  const std::string_view resolved = http::resolve_dot_segments(target, arena);
  require(resolved.starts_with('/') && resolved.ends_with(target.substr(path.size())),
          "resolving leaves a path, and the query as it was");
  require(plain.had_dot_segments() == (resolved != target), "only dot segments are resolved");
  require_same(resolved, http::resolve_dot_segments(resolved, arena), "one pass resolves all");
  require_same(segments_of(plain), variant_of(path_of(resolved)),
               "the upstream gets the path that was routed");
  check_quirks(path_of(resolved));

  const std::size_t count = std::min<std::size_t>(plain.segments().size(), input.size() % 3);
  require_same(segments_of(plain, count),
               variant_of(path_of(http::strip_segments(resolved, count, arena))),
               "stripping takes the leading segments and no others");
}

const Target paths("paths", check_path,
                   {"api/Users/7?q=/../a", "a//%2e%2E/b/./c/..", "a/..%2Flogin;v=1/x.json",
                    "a\\..%5cb.xml/%23/%zz%4#c"});

}  // namespace
}  // namespace penstock::fuzz
