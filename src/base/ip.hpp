#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

// An IPv4 or IPv6 address. IPv4 is stored in its IPv6-mapped form, so a peer compares equal whether
// or not it came through a dual-stack listener, which reports the mapped form.
class IpAddress {
 public:
  using Bytes = std::array<std::uint8_t, 16>;

  IpAddress() = default;
  explicit IpAddress(const Bytes& bytes) : bytes_(bytes) {}
  explicit IpAddress(const std::array<std::uint8_t, 4>& v4);
  static std::optional<IpAddress> parse(std::string_view text);
  // Also takes 192.0.2.1:80, [2001:db8::1] and [2001:db8::1]:80.
  static std::optional<IpAddress> parse_ignoring_port(std::string_view text);

  bool is_v4() const;
  bool is_loopback() const;
  const Bytes& bytes() const { return bytes_; }
  std::string to_string() const;

  // Keeps the leading `bits`, counted in the address's own family.
  IpAddress masked(unsigned bits) const;

  // Identifies a caller: its IPv4 address, or the /64 of its IPv6 address, since one caller usually
  // has all of that.
  std::uint64_t caller_id() const;

  friend auto operator<=>(const IpAddress&, const IpAddress&) = default;

 private:
  Bytes bytes_{};
};

// A block of addresses: `10.0.0.0/8`, or a lone address.
struct IpRange {
  IpAddress first;
  unsigned bits = 0;

  static std::optional<IpRange> parse(std::string_view text);
  bool contains(const IpAddress& address) const {
    return address.is_v4() == first.is_v4() && address.masked(bits) == first;
  }
};

}  // namespace penstock
