#include "simulate/svg.hpp"

#include <algorithm>
#include <format>

#include "base/unicode.hpp"

namespace penstock::simulate {
namespace {

// What is refused differs in pattern as well as in colour.
constexpr std::string_view definitions = R"svg(<style>
text { font: 13px -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 }
polyline { fill: none; stroke-linejoin: round }
.card { fill: #ffffff; stroke: #d0d7de }
.title { font-size: 18px; font-weight: 600 }
.name { font-size: 15px; font-weight: 600 }
.strong { font-weight: 600 }
.quiet { fill: #57606a }
.small { font-size: 11px }
.middle { text-anchor: middle }
.end { text-anchor: end }
.admitted { fill: #7ab8f5 }
.refused { fill: url(#stripes); stroke: #c2410c }
.stripe { fill: #c2410c }
.counter { stroke: #1f2328; stroke-width: 2 }
.axis { stroke: #8c959f }
.guide { stroke: #8c959f; stroke-dasharray: 1 3 }
.edge { stroke: #57606a; stroke-width: 1.5; stroke-dasharray: 6 4 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .card { fill: #0d1117; stroke: #30363d }
  .quiet { fill: #9da7b3 }
  .admitted { fill: #2f6fc4 }
  .refused { stroke: #fb923c }
  .stripe { fill: #fb923c }
  .counter { stroke: #e6edf3 }
  .edge { stroke: #9da7b3 }
}
</style>
<pattern id="stripes" width="5" height="5" patternUnits="userSpaceOnUse"
  patternTransform="rotate(-45)"><rect class="stripe" width="1.6" height="5"/></pattern>
)svg";

std::string escaped(std::string_view label) {
  std::string text;
  for (const char character : printable(label)) {
    switch (character) {
      case '&': text += "&amp;"; break;
      case '<': text += "&lt;"; break;
      case '>': text += "&gt;"; break;
      default: text += character;
    }
  }
  return text;
}

}  // namespace

Svg::Svg(double height, std::string_view title, std::string_view description)
    : text_(std::format(
          R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" role="img">
<title>{2}</title>
<desc>{3}</desc>
{4}<rect class="card" x="0.5" y="0.5" width="{5:.0f}" height="{6:.0f}" rx="8"/>
)",
          width, height, escaped(title), escaped(description), definitions, width - 1,
          height - 1)) {
  text({margin, 36}, "title", title);
}

void Svg::text(Point at, std::string_view style, std::string_view label) {
  text_ += std::format("<text class=\"{}\" x=\"{:.1f}\" y=\"{:.1f}\">{}</text>\n", style, at.x,
                       at.y, escaped(label));
}

void Svg::line(const std::vector<Point>& points, std::string_view style) {
  text_ += std::format(R"(<polyline class="{}" points=")", style);
  for (const auto& [x, y] : points) text_ += std::format("{:.1f},{:.1f} ", x, y);
  text_.pop_back();
  text_ += "\"/>\n";
}

void Svg::box(Point corner, Point opposite, std::string_view style) {
  text_ += std::format(
      "<rect class=\"{}\" x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\"/>\n", style,
      corner.x, corner.y, opposite.x - corner.x, opposite.y - corner.y);
}

void Svg::bar(Point foot, double bar_width, double admitted_height, double refused_height) {
  const double gap = std::min(bar_width / 8, 2.0);
  const auto stack = [&](double height, std::string_view style) {
    if (height == 0) return;
    // A single request among millions still shows.
    const double top = foot.y - std::max(height, 1.0);
    box({foot.x + gap, top}, {foot.x + bar_width - gap, foot.y}, style);
    foot.y = top;
  };
  stack(admitted_height, "admitted");
  stack(refused_height, "refused");
}

Point Svg::legend(Point at) {
  for (const std::string_view kind : {"admitted", "refused"}) {
    box({at.x, at.y - 12}, {at.x + 22, at.y + 2}, kind);
    text({at.x + 28, at.y}, "", kind);
    at.x += 108;
  }
  return at;
}

}  // namespace penstock::simulate
