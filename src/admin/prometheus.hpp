#pragma once

#include <string>

#include "admin/gateway_view.hpp"

namespace penstock::admin {

// What /metrics answers, in Prometheus's text format.
std::string prometheus_text(const GatewayView& view);

}  // namespace penstock::admin
