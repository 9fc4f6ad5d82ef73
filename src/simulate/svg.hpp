#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace penstock::simulate {

struct Point {
  double x = 0;
  double y = 0;
};

// A chart, drawn on a card of its own so that it reads on any page. A `style` is one or more of
// the classes in svg.cpp.
class Svg {
 public:
  static constexpr double width = 880;
  static constexpr double margin = 24;

  // The description is for screen readers.
  Svg(double height, std::string_view title, std::string_view description);

  void text(Point at, std::string_view style, std::string_view label);
  void line(const std::vector<Point>& points, std::string_view style);
  void box(Point corner, Point opposite, std::string_view style);
  // Refused on top of admitted, from `foot`, the bar's bottom left corner.
  void bar(Point foot, double bar_width, double admitted_height, double refused_height);
  // Explains the bars, and returns where the next entry of the legend may start.
  Point legend(Point at);

  std::string finish() && { return std::move(text_) + "</svg>\n"; }

 private:
  std::string text_;
};

}  // namespace penstock::simulate
