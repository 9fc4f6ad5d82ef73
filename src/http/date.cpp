#include "http/date.hpp"

#include <format>

namespace penstock::http {

std::string_view DateText::at(WallTime time) {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  if (second != formatted_) {
    formatted_ = second;
    std::format_to_n(text_.data(), text_.size(), "{:%a, %d %b %Y %T} GMT", second);
  }
  return {text_.data(), text_.size()};
}

}  // namespace penstock::http
