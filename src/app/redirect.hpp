#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "policy/settings.hpp"

namespace penstock::app {

bool is_redirect(unsigned status);

// Where a redirect from this URL leads, or why it is not followed.
std::expected<policy::KeySetUrl, std::string> follow_redirect(const policy::KeySetUrl& from,
                                                              std::string_view location);

}  // namespace penstock::app
