#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/ip.hpp"
#include "base/time.hpp"

namespace penstock::logs {

// The user's input cannot be used. The message says why, and how to fix it.
struct BadInput : std::runtime_error {
  using runtime_error::runtime_error;
};

struct LineLocation {
  // An index into the paths that were given.
  std::size_t file = 0;
  std::uint64_t line = 0;
};

// One request, as far as the log records it.
struct LogEntry {
  // When it arrived.
  WallTime time;
  Duration duration{};
  LineLocation location;
  IpAddress address;
  unsigned status = 200;
  bool is_in_whole_seconds = false;
  // Lines, each ended by a newline: the method, the target, and a `name:value` for each header.
  // One string, because a hundred thousand entries are held while they are put in order.
  std::string text;
};

// A batch of entries does not fit in the CPU's caches. A loop over one calls this with two entries
// ahead of it, `near` before `far`.
inline void prefetch(const LogEntry* near, const LogEntry* far) {
  __builtin_prefetch(near->text.data());
  __builtin_prefetch(far);
  __builtin_prefetch(&far->text);
}

// A header that a config reads.
struct Column {
  // Starts the name of a response's header, in `name` and in LogEntry::text.
  static constexpr char response_prefix = '<';

  // Lower case.
  std::string name;
  bool is_logged = false;
};

// The headers to look for, and what the log has been seen to record so far.
struct LogSchema {
  std::vector<Column> columns{{"host"}};
  bool has_address = false;
  // The address is the caller's own, behind any proxies.
  bool has_resolved_address = false;
  bool has_query = false;
  bool has_status = false;
  bool has_duration = false;

  Column& host() { return columns.front(); }
  // Null if the config does not read this header.
  auto* find(this auto& self, std::string_view name) {
    const auto found = std::ranges::find(self.columns, name, &Column::name);
    return found == self.columns.end() ? nullptr : &*found;
  }
  bool has_header(std::string_view name) const {
    const Column* const column = find(name);
    return column != nullptr && column->is_logged;
  }
};

}  // namespace penstock::logs
