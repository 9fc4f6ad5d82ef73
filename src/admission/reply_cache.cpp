#include "admission/reply_cache.hpp"

namespace penstock::admission {

void ReplyCache::store(std::string_view key, const http::Reply& reply) {
  key_ = key;
  entries_.clear();
  text_.clear();
  for (const http::Field& field : reply.head.fields) {
    entries_.push_back({field.name, field.value.size(), field.id});
    text_ += field.value;
  }
  text_ += reply.body;
}

void ReplyCache::copy_to(http::Reply& reply) const {
  std::string_view text = reply.head.arena.copy(text_);
  for (const Entry& entry : entries_) {
    reply.head.fields.add({entry.name, text.substr(0, entry.size), entry.id});
    text.remove_prefix(entry.size);
  }
  reply.body = text;
}

}  // namespace penstock::admission
