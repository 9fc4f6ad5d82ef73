#pragma once

#include "admin/settings.hpp"
#include "http/message.hpp"

// Who may use the admin API. Each check throws an ApiError.
namespace penstock::admin {

// For every request: a page of another site gets nothing.
void check_origin(const http::RequestHead& head);

// For all but the probes.
void check_access(const AdminSettings& settings, const http::RequestHead& head);

}  // namespace penstock::admin
