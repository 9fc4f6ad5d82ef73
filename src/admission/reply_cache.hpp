#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/reply.hpp"

namespace penstock::admission {

// The fields and body of the last reply that was formatted, and a key that has all that they depend
// on. In a flood the next reply is mostly the same, and copying it costs a third as much.
class ReplyCache {
 public:
  // Fills an empty reply, by calling `format` unless the key is that of last time. The fields'
  // names must be literals.
  void write(std::string_view key, http::Reply& reply, const auto& format) {
    if (key == key_) return copy_to(reply);
    format();
    store(key, reply);
  }

 private:
  struct Entry {
    std::string_view name;
    std::size_t size;
    http::FieldId id;
  };

  void store(std::string_view key, const http::Reply& reply);
  void copy_to(http::Reply& reply) const;

  std::string key_;
  std::vector<Entry> entries_;
  // The values end to end, and then the body.
  std::string text_;
};

}  // namespace penstock::admission
