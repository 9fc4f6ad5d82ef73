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

  void store(std::string_view key, const http::Reply& reply) {
    key_ = key;
    entries_.clear();
    text_.clear();
    for (const http::Field& field : reply.head.fields) {
      entries_.push_back({field.name, field.value.size(), field.id});
      text_ += field.value;
    }
    text_ += reply.body;
  }

  void copy_to(http::Reply& reply) const {
    std::string_view text = reply.head.arena.copy(text_);
    for (const Entry& entry : entries_) {
      reply.head.fields.add({entry.name, text.substr(0, entry.size), entry.id});
      text.remove_prefix(entry.size);
    }
    reply.body = text;
  }

  std::string key_;
  std::vector<Entry> entries_;
  // The values end to end, and then the body.
  std::string text_;
};

}  // namespace penstock::admission
