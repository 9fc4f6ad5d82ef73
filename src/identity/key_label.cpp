#include "identity/key_label.hpp"

#include <charconv>
#include <format>

#include "base/text.hpp"

namespace penstock::identity {

std::optional<KeyHandle> KeyHandle::parse(std::string_view text) {
  KeyHandle handle;
  const std::string_view digits = text.substr(text.find('-') + 1);
  std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), handle.bits, 16);
  return handle.bits <= mask && handle.text() == text ? std::optional(handle) : std::nullopt;
}

// The leading 1 keeps the zeros. The access log needs this for most lines, and std::format is
// slower.
std::string KeyHandle::text() const {
  return std::string("key-").append(Digits(bits | (mask + 1), 16).view().substr(1));
}

std::string KeyLabel::text(const Digest& key) const {
  switch (kind) {
    case Kind::everyone: return "all";
    case Kind::client: return client->name;
    case Kind::secret: return KeyHandle::of(key).text();
    case Kind::address: break;
  }
  const auto& [first, bits] = addresses;
  const bool is_one_address = bits == (first.is_v4() ? 32 : 128);
  return is_one_address ? first.to_string() : std::format("{}/{}", first.to_string(), bits);
}

}  // namespace penstock::identity
