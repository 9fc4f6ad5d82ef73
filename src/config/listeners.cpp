#include <algorithm>

#include "base/text.hpp"
#include "config/sections.hpp"

namespace penstock::config {
namespace {

constexpr std::uint16_t default_listen_port = 8080;

IpAddress loopback() { return IpAddress(std::array<std::uint8_t, 4>{127, 0, 0, 1}); }

std::optional<net::ListenerSettings> parse_address(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const auto port = parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!port) return std::nullopt;
  std::string_view host = text.substr(0, colon == std::string_view::npos ? 0 : colon);
  if (host.empty() || host == "*") return net::ListenerSettings{.port = *port};
  if (equals_ignoring_case(host, "localhost")) return net::ListenerSettings{loopback(), *port};

  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.contains(':')) {
    return std::nullopt;
  }
  const auto address = IpAddress::parse(host);
  if (!address) return std::nullopt;
  return net::ListenerSettings{address, *port};
}

std::shared_ptr<const tls::ServerContext> read_certificates(Value value) {
  if (!value) return nullptr;
  if (value.items().empty()) value.expected("{cert: FILE, key: FILE}");
  auto context = std::make_shared<tls::ServerContext>();
  for (const Value item : value.items()) {
    const Map map = item.map({"cert", "key"});
    const auto chain = map.require("cert").file();
    const auto key = map.require("key").file();
    try {
      if (chain && key) context->add({*chain, *key});
    } catch (const tls::CertificateError& error) {
      item.error(error.what());
    }
  }
  return context;
}

std::optional<net::ListenerSettings> read_address(Value value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  auto listener = parse_address(trim(*text));
  if (!listener) value.expected(R"(an address such as 8080, 127.0.0.1:8080 or "[::1]:8080")");
  return listener;
}

bool clashes(const net::ListenerSettings& listener,
             const std::vector<net::ListenerSettings>& others) {
  return std::ranges::any_of(others, [&](const net::ListenerSettings& other) {
    return other.port == listener.port && other.port != 0 &&
           (!other.address || !listener.address || other.address == listener.address);
  });
}

std::optional<net::ListenerSettings> read_listener(Value value) {
  const Map map = value.map_or_first({"address", "tls", "proxy_protocol"});
  auto tls = read_certificates(map["tls"]);
  const bool proxy_protocol = map["proxy_protocol"].flag().value_or(false);
  const auto listener = read_address(map.require("address"));
  if (!listener) return std::nullopt;
  return net::ListenerSettings{listener->address, listener->port, proxy_protocol, std::move(tls)};
}

}  // namespace

std::vector<net::ListenerSettings> read_listeners(Value listen) {
  if (!listen) return {{loopback(), default_listen_port}};
  if (listen.items().empty()) listen.error("there is no address to listen on");
  std::vector<net::ListenerSettings> listeners;
  for (const Value item : listen.items()) {
    const auto listener = read_listener(item);
    if (!listener) continue;
    if (clashes(*listener, listeners)) item.error("this port is listed twice");
    listeners.push_back(*listener);
  }
  return listeners;
}

std::optional<admin::AdminSettings> read_admin(Value admin,
                                               const std::vector<net::ListenerSettings>& others) {
  if (admin.is_off()) return std::nullopt;
  const Map map = admin.map_or_first({"listen", "token"}, /*has_secrets=*/true);
  const Value address = map.require("listen");
  const auto listener = read_address(address);
  // A token that comes from a file often ends in a line break.
  std::string token = map["token"].is_empty() ? "" : map["token"].text().value_or("");
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  const auto is_visible = [](char character) { return character > ' ' && character <= '~'; };
  if (!std::ranges::all_of(token, is_visible)) {
    map["token"].error("a token is made of ASCII letters, digits and punctuation, without spaces");
  }
  if (!listener) return std::nullopt;
  if (clashes(*listener, others)) address.error("\"listen\" has this port already");
  return admin::AdminSettings{*listener, token};
}

}  // namespace penstock::config
