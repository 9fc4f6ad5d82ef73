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

// Something that the user gave cannot be used. The message says what, and how to mend it.
struct BadInput : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Place {
  // An index into the paths that were given.
  std::size_t file = 0;
  std::uint64_t line = 0;
};

// One request, as far as a log tells of it.
struct Entry {
  // When it arrived.
  WallTime time;
  Duration duration{};
  Place place;
  IpAddress address;
  unsigned status = 200;
  bool is_in_whole_seconds = false;
  // Lines, each ended by a newline: the method, the target, and a `name:value` for each header.
  // One string, because a hundred thousand entries are held while they are put in order.
  std::string text;
};

// So many entries outgrow the processor's caches. A loop over them calls this with two that it will
// come to, the first one sooner.
inline void prefetch(const Entry* near, const Entry* far) {
  __builtin_prefetch(near->text.data());
  __builtin_prefetch(far);
  __builtin_prefetch(&far->text);
}

// A header that a config reads.
struct Column {
  // Starts the name of a response's header, in `name` and in Entry::text.
  static constexpr char response_mark = '<';

  // Lower case.
  std::string name;
  bool is_logged = false;
};

// The headers to look for, and what the log has been seen to record so far.
struct Contents {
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
