#pragma once

#include <nghttp2/nghttp2.h>

#include <array>
#include <cstddef>
#include <optional>

#include "http/fields.hpp"

namespace penstock::h2 {

// Caches, by position, the fields of a client's last request that passed the syntax check. A client
// repeats most of them from HPACK's table, and nghttp2 then passes the very same buffers. The cache
// keeps a reference to each, so that its address cannot be reused for other text.
class FieldCache {
 public:
  FieldCache() = default;
  FieldCache(const FieldCache&) = delete;
  ~FieldCache() {
    for (const Entry& entry : entries_) let_go(entry);
  }

  void begin_block() { position_ = 0; }

  // Call for each field in order. Returns its id if the last request had the same field here.
  std::optional<http::FieldId> find_next(nghttp2_rcbuf* name, nghttp2_rcbuf* value) {
    if (++position_ > entries_.size()) return std::nullopt;
    const Entry& entry = entries_[position_ - 1];
    return entry.name == name && entry.value == value ? std::optional(entry.id) : std::nullopt;
  }

  // For the field that find_next() has just missed.
  void store(nghttp2_rcbuf* name, nghttp2_rcbuf* value, const http::Field& field) {
    if (position_ > entries_.size() || field.name.size() + field.value.size() > max_size) return;
    nghttp2_rcbuf_incref(name);
    nghttp2_rcbuf_incref(value);
    let_go(entries_[position_ - 1]);
    entries_[position_ - 1] = {name, value, field.id};
  }

 private:
  static constexpr std::size_t max_size = 256;

  struct Entry {
    nghttp2_rcbuf* name = nullptr;
    nghttp2_rcbuf* value = nullptr;
    http::FieldId id = http::FieldId::other;
  };

  static void let_go(const Entry& entry) {
    if (entry.name == nullptr) return;
    nghttp2_rcbuf_decref(entry.name);
    nghttp2_rcbuf_decref(entry.value);
  }

  std::array<Entry, 16> entries_;
  std::size_t position_ = 0;
};

}  // namespace penstock::h2
