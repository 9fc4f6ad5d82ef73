#include "http/fields.hpp"

#include <array>
#include <cstring>

namespace penstock::http {
namespace {

struct KnownField {
  std::string_view name;
  FieldId id = FieldId::other;
};

constexpr auto known_fields = std::to_array<KnownField>({
    {"authorization", FieldId::authorization},
    {"connection", FieldId::connection},
    {"content-length", FieldId::content_length},
    {"content-type", FieldId::content_type},
    {"cookie", FieldId::cookie},
    {"date", FieldId::date},
    {"expect", FieldId::expect},
    {"forwarded", FieldId::forwarded},
    {"host", FieldId::host},
    {"http2-settings", FieldId::hop_by_hop},
    {"keep-alive", FieldId::hop_by_hop},
    {"origin", FieldId::origin},
    {"proxy-authenticate", FieldId::hop_by_hop},
    {"proxy-authorization", FieldId::hop_by_hop},
    {"proxy-connection", FieldId::hop_by_hop},
    {"te", FieldId::te},
    {"transfer-encoding", FieldId::transfer_encoding},
    {"upgrade", FieldId::upgrade},
    {"via", FieldId::via},
    {"x-forwarded-for", FieldId::x_forwarded_for},
    {"x-forwarded-host", FieldId::x_forwarded_host},
    {"x-forwarded-port", FieldId::x_forwarded_other},
    {"x-forwarded-prefix", FieldId::x_forwarded_other},
    {"x-forwarded-proto", FieldId::x_forwarded_proto},
    {"x-forwarded-scheme", FieldId::x_forwarded_other},
    {"x-forwarded-ssl", FieldId::x_forwarded_other},
    {"x-ratelimit-limit", FieldId::x_ratelimit},
    {"x-ratelimit-remaining", FieldId::x_ratelimit},
    {"x-ratelimit-reset", FieldId::x_ratelimit},
    {"x-real-ip", FieldId::x_forwarded_other},
});

// An open-addressed table over the known names, so that most names are ruled out by one probe.
constexpr std::size_t table_size = 256;

constexpr std::size_t first_slot(std::string_view name) {
  const auto folded = [](char any_case) { return static_cast<unsigned char>(any_case) | 0x20U; };
  return (name.size() * 31 + folded(name.front()) * 7 + folded(name.back())) % table_size;
}

// Each slot holds one more than an index into `known_fields`, or 0.
constexpr auto table = [] {
  std::array<std::uint8_t, table_size> slots{};
  std::uint8_t entry = 0;
  for (const KnownField& field : known_fields) {
    std::size_t slot = first_slot(field.name);
    while (slots[slot] != 0) slot = (slot + 1) % table_size;
    slots[slot] = ++entry;
  }
  return slots;
}();

// Compares four bytes at a time. Setting the case bit maps no other token character to a letter, a
// digit or a hyphen, and known names contain nothing else.
bool matches_known_name(std::string_view name, std::string_view known) {
  if (name.size() != known.size()) return false;
  if (name.size() < 4) return equals_ignoring_case(name, known);
  const auto same_at = [&](std::size_t at) {
    std::uint32_t ours = 0;
    std::uint32_t theirs = 0;
    std::memcpy(&ours, &known[at], 4);
    std::memcpy(&theirs, &name[at], 4);
    return (theirs | 0x20202020U) == ours;
  };
  for (std::size_t at = 0; at + 4 < name.size(); at += 4) {
    if (!same_at(at)) return false;
  }
  return same_at(name.size() - 4);
}

[[gnu::always_inline]] inline const KnownField& look_up(std::string_view name) {
  static constexpr KnownField unknown;
  if (name.empty()) return unknown;
  for (std::size_t slot = first_slot(name); table[slot] != 0; slot = (slot + 1) % table_size) {
    const KnownField& field = known_fields[table[slot] - 1];
    if (matches_known_name(name, field.name)) return field;
  }
  return unknown;
}

enum CharClass : std::uint8_t { in_tokens = 1, in_lower_case_tokens = 2 };

constexpr auto char_classes = [] {
  constexpr std::string_view delimiters = R"("(),/:;<=>?@[\]{})";
  std::array<std::uint8_t, 256> kinds{};
  for (char character = '!'; character <= '~'; ++character) {
    if (delimiters.contains(character)) continue;
    kinds[character] =
        character == to_lower(character) ? in_tokens | in_lower_case_tokens : in_tokens;
  }
  return kinds;
}();

bool consists_of(std::string_view text, CharClass kind) {
  return !text.empty() && std::ranges::all_of(text, [kind](unsigned char character) {
    return (char_classes[character] & kind) != 0;
  });
}

// Checks eight bytes at a time. Subtracting from a byte that is too small sets a top bit that was
// clear.
bool may_have_control_char(std::string_view text) {
  std::uint64_t borrows = 0;
  const bool is_scanned = for_each_word(text, [&](std::uint64_t word, std::size_t /*at*/) {
    borrows |= ((word - each_byte(' ')) | ((word ^ each_byte(0x7f)) - each_byte(1))) & ~word;
  });
  return !is_scanned || (borrows & each_byte(0x80)) != 0;
}

}  // namespace

FieldId identify(std::string_view name) { return look_up(name).id; }

std::string_view known_name(std::string_view name) { return look_up(name).name; }

bool is_token(std::string_view text) { return consists_of(text, in_tokens); }

bool is_lower_case_token(std::string_view text) { return consists_of(text, in_lower_case_tokens); }

bool is_field_value(std::string_view text) {
  return !may_have_control_char(text) || std::ranges::all_of(text, [](unsigned char character) {
    return character == '\t' || (character >= ' ' && character != 0x7f);
  });
}

bool list_contains(std::string_view list, std::string_view element) {
  while (!list.empty()) {
    if (equals_ignoring_case(trim(take_until(list, ',')), element)) return true;
  }
  return false;
}

void Fields::grow() { slots_.resize(std::max<std::size_t>(16, 2 * slots_.size())); }

void Fields::set(std::string_view name, std::string_view value) {
  remove(name);
  add(name, value);
}

std::optional<std::string_view> Fields::find(FieldId id) const {
  if (!has(id)) return std::nullopt;
  return std::ranges::find(*this, id, &Field::id)->value;
}

std::optional<std::string_view> Fields::find(std::string_view name) const {
  for (const Field& field : *this) {
    if (equals_ignoring_case(field.name, name)) return field.value;
  }
  return std::nullopt;
}

void Fields::remove(FieldId id) {
  if (has(id)) remove_if([id](const Field& field) { return field.id == id; });
}

void Fields::remove(std::string_view name) {
  remove_if([name](const Field& field) { return is_equivalent_name(field.name, name); });
}

}  // namespace penstock::http
