#pragma once

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace penstock::routing {

// A set of methods; empty for all of them. Upper case, with HEAD wherever GET is.
struct Methods {
  std::vector<std::string> names;

  bool contains(std::string_view method) const {
    const auto is_it = [&](const std::string& name) { return equals_ignoring_case(name, method); };
    return names.empty() || std::ranges::any_of(names, is_it);
  }

  // "GET,POST", leaving out the HEAD that comes with GET.
  std::string text() const {
    const auto is_shown = [&](const std::string& name) {
      return name != "HEAD" || !contains("GET");
    };
    return join(names | std::views::filter(is_shown), ",");
  }
};

}  // namespace penstock::routing
