#include "base/ip.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>

#include "base/text.hpp"

namespace penstock {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

IpAddress::IpAddress(const std::array<std::uint8_t, 4>& v4) {
  std::ranges::copy(v4, std::ranges::copy(v4_prefix, bytes_.begin()).out);
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  std::array<char, INET6_ADDRSTRLEN> terminated{};
  if (text.size() >= terminated.size() || text.contains('\0')) return {};
  text.copy(terminated.data(), text.size());
  if (std::array<std::uint8_t, 4> v4{}; inet_pton(AF_INET, terminated.data(), v4.data()) == 1) {
    return IpAddress(v4);
  }
  if (Bytes v6{}; inet_pton(AF_INET6, terminated.data(), v6.data()) == 1) return IpAddress(v6);
  return {};
}

std::optional<IpAddress> IpAddress::parse_ignoring_port(std::string_view text) {
  if (text.starts_with('[')) return parse(text.substr(1, text.find(']') - 1));
  return parse(text).or_else([text] { return parse(text.substr(0, text.rfind(':'))); });
}

bool IpAddress::is_v4() const {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes_.begin());
}

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes_[v4_prefix.size()] == 127
                 : bytes_ == std::to_array(in6addr_loopback.s6_addr);
}

std::string IpAddress::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_v4() ? inet_ntop(AF_INET, &bytes_[v4_prefix.size()], text.data(), text.size())
                 : inet_ntop(AF_INET6, bytes_.data(), text.data(), text.size());
}

std::uint64_t IpAddress::caller_id() const {
  return std::bit_cast<std::array<std::uint64_t, 2>>(bytes_)[is_v4() ? 1 : 0];
}

IpAddress IpAddress::masked(unsigned bits) const {
  if (is_v4()) bits += 8 * v4_prefix.size();
  IpAddress result = *this;
  for (std::uint8_t& byte : result.bytes_) {
    const unsigned kept = std::min(bits, 8U);
    byte &= static_cast<std::uint8_t>(0xff00U >> kept);
    bits -= kept;
  }
  return result;
}

std::optional<IpRange> IpRange::parse(std::string_view text) {
  const bool has_length = text.contains('/');
  const auto address = IpAddress::parse(take_until(text, '/'));
  if (!address) return {};
  const unsigned width = address->is_v4() ? 32 : 128;
  const auto bits = has_length ? parse_number<unsigned>(text) : width;
  if (!bits || *bits > width) return {};
  return IpRange{address->masked(*bits), *bits};
}

}  // namespace penstock
