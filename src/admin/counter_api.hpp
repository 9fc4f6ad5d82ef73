#pragma once

#include "admin/admin_request.hpp"
#include "admin/gateway_view.hpp"
#include "admin/store_client.hpp"

// The requests that read or reset counters. Each answers its visit, at once or when the store has,
// or throws a ApiError.
namespace penstock::admin {

// GET and DELETE /api/usage
void serve_usage(AdminRequest& request, const GatewayView& view, StoreClient& store,
                 limit::Purpose purpose);

// GET /api/limits
void serve_limits(AdminRequest& request, const GatewayView& view, StoreClient& store);

}  // namespace penstock::admin
