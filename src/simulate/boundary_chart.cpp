#include <algorithm>
#include <format>

#include "base/humanize.hpp"
#include "simulate/output.hpp"
#include "simulate/svg.hpp"

namespace penstock::simulate {
namespace {

constexpr double plot_left = 270;
constexpr double plot_right = Svg::width - Svg::margin;
constexpr double first_row_top = 146;
constexpr double plot_height = 76;
constexpr double row_height = 112;
constexpr double part_width =
    (plot_right - plot_left) / (Boundary::last_part - Boundary::first_part);

double x_of(double parts) { return plot_left + (parts - Boundary::first_part) * part_width; }

std::uint64_t count_in_part(const Boundary& boundary, const std::vector<Duration>& times,
                            int part) {
  return std::ranges::lower_bound(times, boundary.part() * (part + 1)) -
         std::ranges::lower_bound(times, boundary.part() * part);
}

std::string summary_of(const BoundaryTrial& trial) {
  return std::format("{} admitted, {} refused", with_commas(trial.admitted.size()),
                     with_commas(trial.refused.size()));
}

// Bars and counter share one scale, on which the quota is the full height.
double height_of(const Boundary& boundary, std::uint64_t count) {
  return plot_height * static_cast<double>(count) / static_cast<double>(boundary.quota);
}

void draw_bar(Svg& svg, const Boundary& boundary, const BoundaryTrial& trial, int part,
              double base) {
  const std::uint64_t admitted = count_in_part(boundary, trial.admitted, part);
  const std::uint64_t refused = count_in_part(boundary, trial.refused, part);
  const double lower = height_of(boundary, admitted);
  const double upper = height_of(boundary, refused);
  svg.bar({x_of(part), base}, part_width, lower, upper);
  if (refused > 0) {
    const double beside = x_of(part + 1) + 4;
    svg.text({beside, base - lower - upper / 2 + 4}, "small strong",
             with_commas(refused) + " refused");
    if (admitted > 0)
      svg.text({beside, base - 4}, "small strong", with_commas(admitted) + " admitted");
  } else if (admitted > 0) {
    // Clear of the counter, which climbs out of the first bar of a window.
    const double middle = part == 0 && lower < plot_height / 2 ? 0.7 : 0.5;
    svg.text(
        {x_of(part + middle), base - lower - 5}, "small strong middle",
        admitted < 10'000 ? with_commas(admitted) : std::format("{}k", (admitted + 500) / 1000));
  }
}

// A count falls in steps of one. Only long steps are drawn as steps, so that slopes are smooth.
void draw_counter(Svg& svg, const Boundary& boundary, const BoundaryTrial& trial, double base) {
  std::vector<Point> points;
  const auto add = [&](const BoundaryTrial::Reading& reading) {
    const double parts = std::chrono::duration<double, std::nano>(reading.time) / boundary.part();
    points.push_back({x_of(parts), base - height_of(boundary, reading.used)});
  };
  for (auto first = trial.counter.begin(); first != trial.counter.end();) {
    const auto end = std::find_if(first, trial.counter.end(),
                                  [&](const auto& reading) { return reading.used != first->used; });
    add(*first);
    if (end[-1].time - first->time > boundary.part() / 5) add(end[-1]);
    first = end;
  }
  svg.line(points, "counter");
}

void draw_row(Svg& svg, const Boundary& boundary, const BoundaryTrial& trial, double top) {
  svg.text({Svg::margin, top + 16}, "name",
           trial.name == "jitter" ? "fixed-window + jitter" : trial.name);
  svg.text({Svg::margin, top + 38}, "", summary_of(trial));
  svg.text({Svg::margin, top + 57}, "quiet",
           std::format("peak: {} in {}", with_commas(trial.max_admitted_within(boundary.burst())),
                       approximate_text(boundary.burst())));

  const double base = top + plot_height;
  svg.line({{plot_left, top}, {plot_right, top}}, "guide");
  svg.text({plot_left - 6, top + 4}, "small quiet end", with_commas(boundary.quota));
  svg.text({plot_left - 6, base + 4}, "small quiet end", "0");
  for (int part = Boundary::first_part; part < Boundary::last_part; ++part) {
    draw_bar(svg, boundary, trial, part, base);
  }
  svg.line({{plot_left, base}, {plot_right, base}}, "axis");
  draw_counter(svg, boundary, trial, base);
}

void draw_time_axis(Svg& svg, const Boundary& boundary, double base) {
  for (int part = Boundary::first_part; part < Boundary::last_part; part += 2) {
    svg.line({{x_of(part), base}, {x_of(part), base + 5}}, "axis");
    const std::string length = approximate_text(boundary.part() * std::abs(part));
    svg.text({x_of(part), base + 21}, "small quiet middle",
             part == 0 ? "0" : (part < 0 ? "−" : "+") + length);
  }
  for (const int part : {0, Boundary::parts}) {
    svg.line({{x_of(part), first_row_top - 22}, {x_of(part), base}}, "edge");
    svg.text({x_of(part), first_row_top - 28}, "small quiet middle", "window edge");
  }
}

}  // namespace

std::string to_svg(const Boundary& boundary) {
  const auto rows = static_cast<double>(boundary.trials.size());
  const double base = first_row_top + (rows - 1) * row_height + plot_height;
  std::string description = boundary.describe() + ".";
  for (const BoundaryTrial& trial : boundary.trials) {
    description += std::format(" {}: {}.", trial.name, summary_of(trial));
  }
  Svg svg(base + 42,
          std::format("A limit of {}/{} at a window's edge", boundary.quota, boundary.period_text),
          description);
  svg.text({Svg::margin, 58}, "quiet", boundary.describe());

  const Point key = svg.legend({Svg::margin, 88});
  svg.line({{key.x, key.y - 5}, {key.x + 22, key.y - 5}}, "counter");
  svg.text({key.x + 28, key.y}, "", "the counter");
  svg.text({plot_right, key.y}, "small quiet end",
           std::format("Each bar is {}, by when requests leave the limiter.",
                       approximate_text(boundary.part())));

  draw_time_axis(svg, boundary, base);
  for (double top = first_row_top; const BoundaryTrial& trial : boundary.trials) {
    draw_row(svg, boundary, trial, top);
    top += row_height;
  }
  return std::move(svg).finish();
}

}  // namespace penstock::simulate
