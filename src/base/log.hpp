#pragma once

#include <format>
#include <string_view>
#include <utility>

// The process's log, on standard error. Lines are written by a thread of their own, so a blocked
// pipe never stalls a worker. Control characters are escaped: one call is always one line.
namespace penstock::log {

enum class Level { debug, info, warn, error };
enum class Format { text, json };

void configure(Level level, Format format);
bool enabled(Level level);
void write(Level level, std::string_view message);
// Flushes the log at exit. Returns false if standard error stays blocked for two seconds; the
// process must then call _Exit(), which waits for nothing.
[[nodiscard]] bool finish();

// Formats a line only if its level is enabled.
template <Level level>
struct Writer {
  template <class... Arguments>
  static void operator()(std::format_string<Arguments...> format, Arguments&&... arguments) {
    if (enabled(level)) write(level, std::format(format, std::forward<Arguments>(arguments)...));
  }
};

inline constexpr Writer<Level::debug> debug;
inline constexpr Writer<Level::info> info;
inline constexpr Writer<Level::warn> warn;
inline constexpr Writer<Level::error> error;

}  // namespace penstock::log
