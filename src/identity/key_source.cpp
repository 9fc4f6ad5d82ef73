#include "identity/key_source.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <format>

#include "base/text.hpp"
#include "base/unicode.hpp"
#include "http/fields.hpp"

namespace penstock::identity {
namespace {

using Kind = KeySource::Kind;

// A source that is written PREFIX:NAME.
struct NamedKind {
  Kind kind;
  std::string_view prefix;
  std::string_view placeholder;
  std::format_string<const std::string&> description;
};

constexpr auto named_kinds = std::to_array<NamedKind>({
    {Kind::header, "header", "NAME", "{} header"},
    {Kind::query, "query", "NAME", "{} query parameter"},
    {Kind::cookie, "cookie", "NAME", "{} cookie"},
    {Kind::path, "path", "NAME", "{{{}}} in the path"},
    {Kind::jwt, "jwt", "CLAIM", "{} claim of a valid token"},
    {Kind::body, "body", "FIELD", "{} field of the body"},
});

const NamedKind* find_named(Kind kind) {
  const auto* const found = std::ranges::find(named_kinds, kind, &NamedKind::kind);
  return found == named_kinds.end() ? nullptr : found;
}

// "ip", "ip/24" or "ip/24/56".
std::optional<KeySource> parse_address_source(std::string_view text) {
  KeySource source{Kind::ip};
  if (take_until(text, '/') != "ip") return std::nullopt;
  if (!text.empty()) source.ipv4_bits = parse_number<unsigned>(take_until(text, '/')).value_or(0);
  if (!text.empty()) source.ipv6_bits = parse_number<unsigned>(text).value_or(0);
  if (source.ipv4_bits - 1 >= 32 || source.ipv6_bits - 1 >= 128) return std::nullopt;
  return source;
}

}  // namespace

std::optional<KeySource> KeySource::parse(std::string_view text) {
  const std::string prefix = to_lower(trim(take_until(text, ':')));
  text = trim(text);
  if (text.empty()) {
    if (prefix == "route") return KeySource{Kind::route};
    return prefix == "client" ? KeySource{Kind::client} : parse_address_source(prefix);
  }
  const auto* const named = std::ranges::find(named_kinds, prefix, &NamedKind::prefix);
  if (named == named_kinds.end()) return std::nullopt;
  if (named->kind == Kind::header && !http::is_token(text)) return std::nullopt;
  return KeySource{named->kind, named->kind == Kind::body ? to_lower(text) : std::string(text)};
}

std::string KeySource::syntax() {
  std::string text = "route, ip, ip/24/56, client";
  for (const NamedKind& named : named_kinds) {
    const char* const separator = &named == &named_kinds.back() ? " or" : ",";
    text += std::format("{} {}:{}", separator, named.prefix, named.placeholder);
  }
  return text;
}

std::string KeySource::text() const {
  if (const NamedKind* const named = find_named(kind)) {
    return std::format("{}:{}", named->prefix, kind == Kind::header ? to_lower(name) : name);
  }
  if (kind == Kind::route || kind == Kind::client) return kind == Kind::route ? "route" : "client";
  assert(kind == Kind::ip && "every other kind has a row in named_kinds");
  const bool is_usual = ipv4_bits == KeySource{}.ipv4_bits && ipv6_bits == KeySource{}.ipv6_bits;
  return is_usual ? "ip" : std::format("ip/{}/{}", ipv4_bits, ipv6_bits);
}

std::string KeySource::describe() const {
  if (const NamedKind* const named = find_named(kind)) return std::format(named->description, name);
  if (kind != Kind::ip) return text();
  if (text() == "ip") return "IP address";
  return std::format("network (/{} in IPv4, /{} in IPv6)", ipv4_bits, ipv6_bits);
}

std::string_view without_bearer(std::string_view value) {
  constexpr std::string_view scheme = "bearer";
  const bool has_scheme =
      starts_with_ignoring_case(value, scheme) && trim(value.substr(scheme.size(), 1)).empty();
  return has_scheme ? trim(value.substr(scheme.size())) : value;
}

void normalize_key(const KeySource& source, std::string_view value, std::string& normalized) {
  if (source.kind == Kind::body) return fold_name(value, normalized);
  if (source.kind == Kind::header) value = without_bearer(value);
  normalized = value;
  if (source.kind == Kind::path) normalized = to_lower(value);
  if (source.kind != Kind::header || !equals_ignoring_case(source.name, "authorization")) return;
  // A scheme is read in any letter case, and with any amount of space after it.
  if (const std::size_t space = value.find_first_of(" \t"); space != npos) {
    normalized = to_lower(value.substr(0, space));
    normalized.append(" ").append(trim(value.substr(space)));
  }
}

}  // namespace penstock::identity
