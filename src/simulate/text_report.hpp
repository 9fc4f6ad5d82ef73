#pragma once

#include <string>

#include "simulate/boundary.hpp"
#include "simulate/report.hpp"

// Results for a terminal.
namespace penstock::simulate {

std::string to_text(const Boundary& boundary);
std::string to_text(const Report& report);

// The part of the report about the lines that were left out.
std::string skipped_text(const Report& report);

}  // namespace penstock::simulate
