#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/counted_memory.hpp"
#include "base/text.hpp"

namespace penstock::http {

// The fields that the gateway itself acts on, recognised once, as a head is read.
enum class FieldId : std::uint8_t {
  other,
  authorization,
  connection,
  content_length,
  content_type,
  cookie,
  date,
  expect,
  forwarded,
  hop_by_hop,  // Keep-Alive, Proxy-Connection and the like: dropped without being read.
  host,
  origin,
  te,
  transfer_encoding,
  upgrade,
  via,
  x_forwarded_for,
  x_forwarded_host,
  x_forwarded_proto,
  x_forwarded_other,  // X-Real-IP, X-Forwarded-Port and the like: what a proxy says of the caller.
  x_ratelimit,        // X-RateLimit-Limit, -Remaining and -Reset.
};

FieldId identify(std::string_view name);
// The name in lower case, in static storage. Empty unless the gateway acts on that field.
std::string_view known_name(std::string_view name);

// Whether the text can be a field's name or a method, and whether it can be a field's value.
bool is_token(std::string_view text);
bool is_lower_case_token(std::string_view text);
bool is_field_value(std::string_view text);

// CGI and interfaces like it cannot tell X_Key from X-Key or x-key.
inline bool is_equivalent_name(std::string_view name, std::string_view other) {
  const auto normalized = [](char character) {
    return character == '_' ? '-' : to_lower(character);
  };
  return name.size() == other.size() &&
         (name == other || std::ranges::equal(name, other, {}, normalized, normalized));
}

// Whether a comma-separated value has this element, in any letter case.
bool list_contains(std::string_view list, std::string_view element);

struct Field {
  std::string_view name;
  std::string_view value;
  FieldId id = FieldId::other;
};

// Header or trailer fields in the order they came, repeats kept apart. It holds views only.
// Once moved from, it must be cleared or assigned to.
class Fields {
 public:
  void add(std::string_view name, std::string_view value) { add(name, value, identify(name)); }
  [[gnu::always_inline]] void add(const Field& field) { add(field.name, field.value, field.id); }

  // Replaces every field of this name with one.
  void set(std::string_view name, std::string_view value);

  bool has(FieldId id) const { return (present_ & bit(id)) != 0; }

  // The value of the first such field.
  std::optional<std::string_view> find(FieldId id) const;
  std::optional<std::string_view> find(std::string_view name) const;

  void remove(FieldId id);
  // Also removes names that differ only in case, or in `_` for `-`.
  void remove(std::string_view name);
  template <class Predicate>
  void remove_if(Predicate unwanted) {
    size_ = std::remove_if(slots_.data(), slots_.data() + size_, unwanted) - slots_.data();
    present_ = 0;
    for (const Field& field : *this) present_ |= bit(field.id);
  }

  void clear() {
    size_ = 0;
    present_ = 0;
  }

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::size_t memory() const { return slots_.capacity() * sizeof(Field); }
  const Field* begin() const { return slots_.data(); }
  const Field* end() const { return slots_.data() + size_; }

 private:
  static std::uint32_t bit(FieldId id) { return 1U << static_cast<unsigned>(id); }

  // Member by member: copying a whole Field that was just written piecemeal stalls the processor.
  [[gnu::always_inline]] void add(std::string_view name, std::string_view value, FieldId id) {
    if (size_ == slots_.size()) grow();
    Field& field = slots_[size_++];
    field.name = name;
    field.value = value;
    field.id = id;
    present_ |= bit(id);
  }

  void grow();

  // The first `size_` are in use. Adding a field is then a few stores, with no call.
  std::vector<Field, CountedAllocator<Field>> slots_;
  std::size_t size_ = 0;
  std::uint32_t present_ = 0;
};

}  // namespace penstock::http
