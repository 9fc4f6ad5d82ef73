#pragma once

#include <string>

#include "simulate/boundary.hpp"
#include "simulate/report.hpp"

// Results for scripts: one JSON object, on one line.
namespace penstock::simulate {

std::string to_json(const Boundary& boundary);
std::string to_json(const Report& report);

}  // namespace penstock::simulate
