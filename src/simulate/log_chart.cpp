#include <algorithm>
#include <format>

#include "base/humanize.hpp"
#include "logs/timestamp.hpp"
#include "simulate/output.hpp"
#include "simulate/svg.hpp"

namespace penstock::simulate {
namespace {

constexpr std::size_t max_rows = 12;
constexpr int max_ticks = 10;
constexpr double panel_left = 90;
constexpr double panel_right = Svg::width - Svg::margin;
constexpr double first_panel_top = 124;
constexpr double panel_height = 96;
constexpr double panel_pitch = 180;

// Cut between characters, not inside one.
std::string shortened(const std::string& text, std::size_t max_size) {
  if (text.size() <= max_size) return text;
  while ((text[max_size] & 0xc0) == 0x80) --max_size;
  return text.substr(0, max_size) + "…";
}

void draw_time_axis(Svg& svg, const Timeline& timeline, double base) {
  const Duration span = timeline.width() * std::ssize(timeline.bars());
  Duration step = timeline.width();
  while (step < span / max_ticks) step = next_round_length(step);
  const char* const format = step >= std::chrono::days(1)      ? "%Y-%m-%d"
                             : span > std::chrono::days(1)     ? "%m-%d %H:%M"
                             : step >= std::chrono::minutes(1) ? "%H:%M"
                                                               : "%H:%M:%S";
  svg.line({{panel_left, base}, {panel_right, base}}, "axis");
  const Duration first = (step - timeline.start().time_since_epoch() % step) % step;
  for (Duration offset = first; offset < span; offset += step) {
    const double share = std::chrono::duration<double, std::nano>(offset) / span;
    const double x = panel_left + share * (panel_right - panel_left);
    svg.line({{x, base}, {x, base + 5}}, "axis");
    svg.text({x, base + 18}, share > 0.97 ? "small quiet end" : "small quiet middle",
             logs::utc_text(timeline.start() + offset, format));
  }
}

void draw_row(Svg& svg, const LimitReport& limit, double top) {
  svg.text({Svg::margin, top}, "name", shortened(limit.name, 44));
  svg.text({panel_right, top}, "strong end",
           std::format("{} of {} refused ({})", with_commas(limit.refused),
                       with_commas(limit.requests), percent(limit.refused, limit.requests)));
  svg.text({Svg::margin, top + 18}, "quiet",
           std::format("{} ({}{})", shortened(limit.description, 90), limit.algorithm,
                       limit.dry_run ? ", dry run" : ""));

  const std::vector<Bar>& bars = limit.timeline.bars();
  std::uint64_t tallest = 1;
  for (const Bar& bar : bars) tallest = std::max(tallest, bar.admitted + bar.refused);
  const double plot_top = top + 38;
  const double base = plot_top + panel_height;
  svg.line({{panel_left, plot_top}, {panel_right, plot_top}}, "guide");
  svg.text({panel_left - 6, plot_top + 4}, "small quiet end", with_commas(tallest));
  svg.text({panel_left - 6, base + 4}, "small quiet end", "0");

  const double bar_width = (panel_right - panel_left) / static_cast<double>(bars.size());
  const double scale = panel_height / static_cast<double>(tallest);
  for (double x = panel_left; const auto& [admitted, refused] : bars) {
    svg.bar({x, base}, bar_width, scale * static_cast<double>(admitted),
            scale * static_cast<double>(refused));
    x += bar_width;
  }
  draw_time_axis(svg, limit.timeline, base);
}

}  // namespace

std::string to_svg(const Report& report) {
  std::vector<const LimitReport*> rows;
  for (const LimitReport& limit : report.limits) {
    if (limit.requests > 0) rows.push_back(&limit);
  }
  std::ranges::sort(rows, [](const LimitReport* one, const LimitReport* other) {
    return std::pair(other->refused, one) < std::pair(one->refused, other);
  });
  rows.resize(std::min(rows.size(), max_rows));

  const Totals& totals = report.totals;
  std::string subtitle =
      std::format("{} to {} UTC", logs::utc_text(report.first), logs::utc_text(report.last));
  if (rows.size() < report.limits.size()) {
    subtitle +=
        std::format("; {} of {} shown", rows.size(), pluralized(report.limits.size(), "limit"));
  }
  Svg svg(first_panel_top + panel_pitch * static_cast<double>(rows.size()) - 12,
          std::format("{} of {} would be refused ({})", with_commas(totals.refused),
                      pluralized(totals.requests(), "request"),
                      percent(totals.refused, totals.requests())),
          "Admitted and refused requests over time, for each limit.");
  svg.text({Svg::margin, 58}, "quiet", subtitle);
  const Point key = svg.legend({Svg::margin, 88});
  for (double top = first_panel_top; const LimitReport* limit : rows) {
    draw_row(svg, *limit, top);
    top += panel_pitch;
  }
  if (!rows.empty()) {
    svg.text({panel_right, key.y}, "small quiet end",
             std::format("Each bar is {}.", approximate_text(rows.front()->timeline.width())));
  }
  return std::move(svg).finish();
}

}  // namespace penstock::simulate
