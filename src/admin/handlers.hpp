#pragma once

#include "admin/admin_request.hpp"
#include "admin/gateway_view.hpp"
#include "admin/store_client.hpp"

// The admin API's endpoints. Each answers its request, at once or when the store has replied, or
// throws an ApiError.
namespace penstock::admin {

// GET /: the dashboard, which holds no data of its own.
void serve_page(AdminRequest& request, unsigned status);
// GET /metrics, in Prometheus's text format.
void serve_metrics(AdminRequest& request, const GatewayView& view);
// GET /api/status: the totals of each route, and the health of everything.
void serve_status(AdminRequest& request, const GatewayView& view);
// GET /api/limits
void serve_limits(AdminRequest& request, const GatewayView& view, StoreClient& store);
// GET and DELETE /api/usage
void serve_usage(AdminRequest& request, const GatewayView& view, StoreClient& store,
                 limit::Purpose purpose);

}  // namespace penstock::admin
