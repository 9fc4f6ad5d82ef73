#pragma once

#include <boost/json/object.hpp>

#include "admin/gateway_view.hpp"

namespace penstock::admin {

// What /api/status answers: the totals of each route, and the health of everything.
boost::json::object status_of(const GatewayView& view, WallTime now);

}  // namespace penstock::admin
