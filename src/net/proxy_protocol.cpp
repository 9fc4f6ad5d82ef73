#include "net/proxy_protocol.hpp"

#include <array>

#include "base/text.hpp"

namespace penstock::net {
namespace {

using namespace std::string_view_literals;
using State = ProxyHeader::State;

constexpr auto text_signature = "PROXY "sv;
constexpr auto binary_signature = "\r\n\r\n\0\r\nQUIT\n"sv;
constexpr std::size_t max_line_size = 107;
constexpr std::size_t binary_prefix_size = 16;

constexpr ProxyHeader invalid{State::invalid};

ProxyHeader read_text(std::string_view bytes) {
  const std::size_t end = bytes.substr(0, max_line_size).find("\r\n");
  if (end == npos) return bytes.size() < max_line_size ? ProxyHeader{} : invalid;
  std::string_view line = bytes.substr(text_signature.size(), end - text_signature.size());
  const std::string_view family = take_until(line, ' ');
  if (family == "UNKNOWN") return {State::complete, end + 2};
  const auto source = IpAddress::parse(take_until(line, ' '));
  const auto destination = IpAddress::parse(take_until(line, ' '));
  const auto source_port = parse_number<std::uint16_t>(take_until(line, ' '));
  const bool valid = source && destination && source_port && parse_number<std::uint16_t>(line) &&
                     (family == "TCP6" || (family == "TCP4" && source->is_v4()));
  return valid ? ProxyHeader{State::complete, end + 2, source} : invalid;
}

// Source and destination address, then the two ports.
template <std::size_t width>
ProxyHeader with_source(std::string_view addresses, std::size_t size) {
  if (addresses.size() < 2 * width + 4) return invalid;
  std::array<std::uint8_t, width> source{};
  addresses.copy(reinterpret_cast<char*>(source.data()), width);
  return {State::complete, size, IpAddress(source)};
}

ProxyHeader read_binary(std::string_view bytes) {
  if (bytes.size() < binary_prefix_size) return {};
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(bytes[index]); };
  constexpr unsigned local_command = 0x20;
  constexpr unsigned proxy_command = 0x21;
  const unsigned command = byte(12);
  const unsigned family = byte(13) >> 4U;
  const std::size_t size = binary_prefix_size + byte(14) * 256U + byte(15);
  if (command != local_command && (command != proxy_command || family > 3)) return invalid;
  if (bytes.size() < size) return {};
  const std::string_view addresses = bytes.substr(0, size).substr(binary_prefix_size);
  if (command == proxy_command && family == 1) return with_source<4>(addresses, size);
  if (command == proxy_command && family == 2) return with_source<16>(addresses, size);
  return {State::complete, size};
}

}  // namespace

ProxyHeader read_proxy_header(std::string_view bytes) {
  if (bytes.starts_with(text_signature)) return read_text(bytes);
  if (bytes.starts_with(binary_signature)) return read_binary(bytes);
  return text_signature.starts_with(bytes) || binary_signature.starts_with(bytes) ? ProxyHeader{}
                                                                                  : invalid;
}

}  // namespace penstock::net
