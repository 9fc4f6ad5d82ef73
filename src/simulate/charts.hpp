#pragma once

#include <string>

#include "simulate/boundary.hpp"
#include "simulate/report.hpp"

// Results as SVG documents.
namespace penstock::simulate {

// A row for each algorithm: requests and the counter, around the window's edge.
std::string to_svg(const Boundary& boundary);

// A row for each limit, those that refuse most first: requests over the log's time.
std::string to_svg(const Report& report);

}  // namespace penstock::simulate
