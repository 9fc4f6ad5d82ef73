#include "proxy/forwarding.hpp"

#include "fuzz/target.hpp"
#include "identity/client_address.hpp"
#include "net/proxy_protocol.hpp"

namespace penstock::fuzz {
namespace {

using namespace std::string_literals;

const http::Peer balancer{*IpAddress::parse("10.0.0.1"), "10.0.0.1"};
const http::Peer stranger{*IpAddress::parse("203.0.113.9"), "203.0.113.9"};

void check_proxy_header(std::string_view input) {
  using State = net::ProxyHeader::State;
  const net::ProxyHeader whole = net::read_proxy_header(input);
  require(whole.size <= input.size(), "a header lies within its bytes");
  for (std::size_t size = 0; size < std::min<std::size_t>(input.size(), 128); ++size) {
    const net::ProxyHeader part = net::read_proxy_header(input.substr(0, size));
    if (part.state == State::incomplete) {
      require(whole.state != State::complete || size < whole.size, "a whole header is seen");
    } else {
      require(part.state == whole.state && part.size == whole.size && part.client == whole.client,
              "later bytes change no verdict");
    }
  }
}

// A field to a line, as `name:value`.
void add_lines(http::RequestHead& head, std::string_view lines) {
  while (!lines.empty()) {
    std::string_view value = take_until(lines, '\n');
    const std::string_view name = take_until(value, ':');
    if (http::is_token(name)) head.fields.add(name, trim(value));
  }
}

// `last_hop` is what the balancer adds for the stranger.
void check_address(std::string_view input, const std::string& name, std::string_view last_hop) {
  static identity::IdentitySettings settings;
  settings.trusted_proxies = {*IpRange::parse("10.0.0.0/8")};
  settings.client_ip_header = name;
  http::RequestHead head;
  add_lines(head, input);
  const IpAddress claimed = client_address(settings, head, balancer);
  require(IpAddress::parse(claimed.to_string()) == claimed, "an address is read back as itself");
  require(client_address(settings, head, stranger) == stranger.address,
          "a stranger's word is not taken");
  const std::string extended = std::string(head.fields.find(name).value_or("")) + ", ";
  head.fields.add(name, head.arena.join(extended, last_hop));
  require(client_address(settings, head, balancer) == stranger.address,
          "nothing that a caller wrote outweighs what the balancer added");
}

void check_forwarded_fields(std::string_view input, const http::Peer& peer) {
  http::RequestHead head;
  add_lines(head, input);
  proxy::add_forwarding_fields(head, peer, &peer == &balancer, "penstock-1");
  require(proxy::has_passed_through(head, "penstock-1"), "a loop would be seen");
  int count = 0;
  for (const http::Field& field : head.fields) {
    if (!http::is_equivalent_name(field.name, "X-Forwarded-For")) continue;
    ++count;
    require(&peer == &balancer ? field.value.ends_with(peer.address_text)
                               : field.value == peer.address_text,
            "the upstream is told the peer's address");
  }
  require(count == 1, "the upstream gets one X-Forwarded-For");
}

void check_forwarding(std::string_view input) {
  check_proxy_header(input);
  check_address(input, "X-Forwarded-For", "203.0.113.9");
  check_address(input, "Forwarded", "proto=https;for=\"203.0.113.9:1\"");
  check_address(input, "CloudFront-Viewer-Address", "203.0.113.9:1");
  check_forwarded_fields(input, balancer);
  check_forwarded_fields(input, stranger);
}

const Target forwarding(
    "forwarding", check_forwarding,
    {"PROXY TCP4 192.0.2.1 10.0.0.2 1234 80\r\nGET", "PROXY TCP6 2001:db8::1 ::1 1 2\r\n",
     "PROXY UNKNOWN\r\n", "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\1\2\3\4\5\6\7\x08\0\1\0\2GET"s,
     "Host:a\nX-Forwarded-For:192.0.2.1:80, [2001:db8::1]:80,10.0.0.3\nX_Forwarded_For:1\nVia:b",
     "Forwarded:for=\"[::1]:1\";by=x, For=10.1.1.1\nCloudFront-Viewer-Address:2001:db8::1:443"});

}  // namespace
}  // namespace penstock::fuzz
