#pragma once

#include <array>
#include <format>
#include <string_view>

#include "base/time.hpp"

namespace penstock::http {

// The value of `Date`, formatted at most once a second.
class DateText {
 public:
  // Valid until the next call.
  std::string_view at(WallTime time) {
    const auto second = std::chrono::floor<std::chrono::seconds>(time);
    if (second != formatted_) {
      formatted_ = second;
      std::format_to_n(text_.data(), text_.size(), "{:%a, %d %b %Y %T} GMT", second);
    }
    return {text_.data(), text_.size()};
  }

 private:
  std::chrono::sys_seconds formatted_ = std::chrono::sys_seconds::min();
  std::array<char, std::string_view("Sun, 06 Nov 1994 08:49:37 GMT").size()> text_{};
};

}  // namespace penstock::http
