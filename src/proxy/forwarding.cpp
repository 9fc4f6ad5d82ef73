#include "proxy/forwarding.hpp"

#include <algorithm>
#include <format>
#include <random>

#include "base/text.hpp"

namespace penstock::proxy {
namespace {

using http::FieldId;

bool is_forwarding_field(FieldId id) {
  return id == FieldId::forwarded || id == FieldId::x_forwarded_for ||
         id == FieldId::x_forwarded_host || id == FieldId::x_forwarded_proto ||
         id == FieldId::x_forwarded_other;
}

// X_Forwarded_For, which some servers read as X-Forwarded-For. No proxy writes it, and none that
// is trusted can be relied on to have dropped it.
bool is_disguised_forwarding_field(std::string_view name) {
  if (to_lower(name.front()) != 'x' || !name.contains('_')) return false;
  std::string dashed(name);
  std::ranges::replace(dashed, '_', '-');
  return is_forwarding_field(http::identify(dashed));
}

}  // namespace

std::string make_pseudonym() { return std::format("penstock-{:08x}", std::random_device()()); }

bool has_passed_through(const http::RequestHead& head, std::string_view pseudonym) {
  return head.fields.has(FieldId::via) &&
         std::ranges::any_of(head.fields, [&](const http::Field& field) {
           return field.id == FieldId::via && field.value.contains(pseudonym);
         });
}

void add_forwarding_fields(http::RequestHead& head, const http::Peer& peer, bool peer_is_trusted,
                           std::string_view pseudonym) {
  http::Fields& fields = head.fields;
  const auto is_untrusted = [&](const http::Field& field) {
    if (field.id == FieldId::other) return is_disguised_forwarding_field(field.name);
    return !peer_is_trusted && is_forwarding_field(field.id);
  };
  if (std::ranges::any_of(fields, is_untrusted)) fields.remove_if(is_untrusted);
  fields.add({"X-Forwarded-For", peer.address_text, FieldId::x_forwarded_for});
  // One line, since many servers read only the first or the last.
  if (peer_is_trusted) head.join_fields(FieldId::x_forwarded_for, ", ");
  if (!fields.has(FieldId::x_forwarded_proto)) {
    fields.add({"X-Forwarded-Proto", peer.secure ? "https" : "http", FieldId::x_forwarded_proto});
  }
  if (!fields.has(FieldId::x_forwarded_host) && fields.has(FieldId::host)) {
    fields.add({"X-Forwarded-Host", head.host(), FieldId::x_forwarded_host});
  }
  fields.add({"Via", head.arena.join(head.version, " ", pseudonym), FieldId::via});
}

}  // namespace penstock::proxy
