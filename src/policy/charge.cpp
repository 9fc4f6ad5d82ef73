#include "policy/charge.hpp"

#include <charconv>
#include <format>

namespace penstock::policy {

std::optional<Handle> Handle::parse(std::string_view text) {
  Handle handle;
  const std::string_view digits = text.substr(text.find('-') + 1);
  std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), handle.bits, 16);
  return handle.bits <= mask && handle.text() == text ? std::optional(handle) : std::nullopt;
}

std::string Handle::text() const { return std::format("key-{:012x}", bits); }

std::string Holder::label(const Digest& key) const {
  switch (kind) {
    case Kind::everyone: return "all";
    case Kind::client: return client->name;
    case Kind::secret: return Handle::of(key).text();
    case Kind::address: break;
  }
  const auto& [first, bits] = addresses;
  const bool is_one_address = bits == (first.is_v4() ? 32 : 128);
  return is_one_address ? first.to_string() : std::format("{}/{}", first.to_string(), bits);
}

std::string key_word(const Limit& limit, const Holder& holder, std::string_view route,
                     const Digest& key) {
  if (limit.per.size() > 1) return Handle::of(key).text();
  return limit.is_per(Source::Kind::route) ? std::string(route) : holder.label(key);
}

}  // namespace penstock::policy
