#pragma once

#include "simulate/boundary.hpp"
#include "simulate/report.hpp"

// The forms in which a result is shown.
namespace penstock::simulate {

std::string to_text(const Boundary& boundary);
std::string to_text(const Report& report);
// The report's section on skipped lines.
std::string skipped_text(const Report& report);

// One object, on one line.
std::string to_json(const Boundary& boundary);
std::string to_json(const Report& report);

// A row for each algorithm: requests and the counter, around the window's edge.
std::string to_svg(const Boundary& boundary);
// A row for each limit, those that refuse most first: requests over the log's time.
std::string to_svg(const Report& report);

}  // namespace penstock::simulate
