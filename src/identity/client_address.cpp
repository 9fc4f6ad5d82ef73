#include "identity/client_address.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <ranges>

#include "base/log.hpp"
#include "base/text.hpp"

namespace penstock::identity {
namespace {

// The `for` parameter of one element of a Forwarded field (RFC 7239).
std::string_view forwarded_for(std::string_view element) {
  while (!element.empty()) {
    const std::string_view pair = trim(take_until(element, ';'));
    if (starts_with_ignoring_case(pair, "for=")) return pair.substr(4);
  }
  return {};
}

// Takes 192.0.2.1, 192.0.2.1:80, 2001:db8::1 and [2001:db8::1]:80, quoted or not.
std::optional<IpAddress> parse_hop(std::string_view text, bool always_has_port) {
  text = trim(text);
  if (text.size() >= 2 && text.front() == '"') text = text.substr(1, text.size() - 2);
  const bool drops_port = always_has_port && !text.starts_with('[');
  return drops_port ? IpAddress::parse(text.substr(0, text.rfind(':')))
                    : IpAddress::parse_ignoring_port(text);
}

bool is_private(const IpAddress& address) {
  static const std::array ranges{*IpRange::parse("10.0.0.0/8"),
                                 *IpRange::parse("172.16.0.0/12"),
                                 *IpRange::parse("192.168.0.0/16"),
                                 *IpRange::parse("100.64.0.0/10"),
                                 *IpRange::parse("127.0.0.0/8"),
                                 *IpRange::parse("fc00::/7"),
                                 *IpRange::parse("::1")};
  return std::ranges::any_of(ranges, [&](const IpRange& range) { return range.contains(address); });
}

// Most likely a balancer that the config does not know, behind which all callers count as one.
void warn_of_untrusted_proxy(const IdentitySettings& settings, const http::RequestHead& head,
                             const http::Peer& peer) {
  static std::atomic<bool> warned = false;
  if (warned.load(std::memory_order_relaxed) || !head.fields.find(settings.client_ip_header) ||
      !is_private(peer.address) || warned.exchange(true)) {
    return;
  }
  log::warn(
      "{} sent {}, which is ignored; if that is your load balancer, add it to trusted_proxies, or "
      "all callers behind it will share one counter",
      peer.address.to_string(), settings.client_ip_header);
}

}  // namespace

IpAddress client_address(const IdentitySettings& settings, const http::RequestHead& head,
                         const http::Peer& peer) {
  IpAddress address = peer.address;
  if (!settings.trusts(address)) {
    warn_of_untrusted_proxy(settings, head, peer);
    return address;
  }
  // CloudFront adds a port to IPv6 addresses without bracketing them.
  const bool always_has_port =
      equals_ignoring_case(settings.client_ip_header, "CloudFront-Viewer-Address");
  for (const http::Field& field : head.fields | std::views::reverse) {
    if (!equals_ignoring_case(field.name, settings.client_ip_header)) continue;
    for (std::string_view hops = field.value; !hops.empty();) {
      const std::size_t comma = hops.rfind(',');
      const std::string_view hop = trim(hops.substr(comma + 1));
      hops = hops.substr(0, comma == npos ? 0 : comma);
      if (hop.empty()) continue;
      const auto earlier = parse_hop(
          field.id == http::FieldId::forwarded ? forwarded_for(hop) : hop, always_has_port);
      // Whatever is left of an unreadable hop may have been made up by the caller.
      if (!earlier) return address;
      address = *earlier;
      if (!settings.trusts(address)) return address;
    }
  }
  return address;
}

}  // namespace penstock::identity
