#include "upstream/login.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace penstock::upstream {
namespace {

// Windows servers offer Negotiate under the last two names as well.
constexpr auto connection_schemes =
    std::to_array<std::string_view>({"NTLM", "Negotiate", "Kerberos", "Nego2"});

// A proxy in front may have joined two such fields with a comma.
bool names_connection_scheme(std::string_view value) {
  while (!value.empty()) {
    const std::string_view credentials = trim(take_until(value, ','));
    const auto is_used = [&](std::string_view scheme) {
      return starts_with_ignoring_case(credentials, scheme);
    };
    if (std::ranges::any_of(connection_schemes, is_used)) return true;
  }
  return false;
}

}  // namespace

bool logs_in_connection(const http::RequestHead& head) {
  return head.fields.has(http::FieldId::authorization) &&
         std::ranges::any_of(head.fields, [](const http::Field& field) {
           return field.id == http::FieldId::authorization && names_connection_scheme(field.value);
         });
}

}  // namespace penstock::upstream
