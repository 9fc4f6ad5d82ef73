#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "upstream/settings.hpp"

namespace penstock::server {

bool is_redirect(unsigned status);

// Where a redirect from this URL leads, or why it is not followed.
std::expected<upstream::FetchUrl, std::string> follow_redirect(const upstream::FetchUrl& from,
                                                               std::string_view location);

}  // namespace penstock::server
