#pragma once

#include "admin/admin_request.hpp"

namespace penstock::admin {

// Answers with the dashboard, which holds no data of its own.
void serve_page(AdminRequest& request, unsigned status);

}  // namespace penstock::admin
