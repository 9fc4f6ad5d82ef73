#pragma once

#include <nghttp2/nghttp2.h>

#include <array>
#include <cstddef>
#include <optional>

#include "base/owned.hpp"
#include "http/fields.hpp"

namespace penstock::h2 {

// Caches, by position, the fields of a client's last request that passed the syntax check. A client
// repeats most of them from HPACK's table, and nghttp2 then passes the very same buffers. The cache
// keeps a reference to each, so that its address cannot be reused for other text.
class FieldCache {
 public:
  void begin_block() { position_ = 0; }

  // Call for each field in order. Returns its id if the last request had the same field here.
  std::optional<http::FieldId> find_next(nghttp2_rcbuf* name, nghttp2_rcbuf* value) {
    if (++position_ > entries_.size()) return std::nullopt;
    const Entry& entry = entries_[position_ - 1];
    if (entry.name.get() != name || entry.value.get() != value) return std::nullopt;
    return entry.id;
  }

  // For the field that find_next() has just missed.
  void store(nghttp2_rcbuf* name, nghttp2_rcbuf* value, const http::Field& field) {
    if (position_ > entries_.size() || field.name.size() + field.value.size() > max_size) return;
    nghttp2_rcbuf_incref(name);
    nghttp2_rcbuf_incref(value);
    entries_[position_ - 1] = {Reference(name), Reference(value), field.id};
  }

 private:
  static constexpr std::size_t max_size = 256;

  using Reference = Owned<nghttp2_rcbuf, nghttp2_rcbuf_decref>;

  struct Entry {
    Reference name;
    Reference value;
    http::FieldId id = http::FieldId::other;
  };

  std::array<Entry, 16> entries_;
  std::size_t position_ = 0;
};

}  // namespace penstock::h2
