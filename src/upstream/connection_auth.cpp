#include "upstream/connection_auth.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.hpp"

namespace penstock::upstream {
namespace {

// Windows servers offer Negotiate under the last two names as well.
constexpr auto connection_schemes =
    std::to_array<std::string_view>({"NTLM", "Negotiate", "Kerberos", "Nego2"});

// A proxy in front may have joined two such fields with a comma.
bool has_connection_scheme(std::string_view value) {
  return std::ranges::any_of(std::views::split(value, ','), [](const auto& credentials) {
    return std::ranges::any_of(connection_schemes, [&](std::string_view scheme) {
      return starts_with_ignoring_case(trim(std::string_view(credentials)), scheme);
    });
  });
}

}  // namespace

bool uses_connection_auth(const http::RequestHead& head) {
  return head.fields.has(http::FieldId::authorization) &&
         std::ranges::any_of(head.fields, [](const http::Field& field) {
           return field.id == http::FieldId::authorization && has_connection_scheme(field.value);
         });
}

}  // namespace penstock::upstream
