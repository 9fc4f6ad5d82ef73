#pragma once

#include <hiredis.h>

#include <string_view>

#include "base/owned.hpp"

namespace penstock::redis {

// Of a string, status or error; empty for any other reply.
inline std::string_view text_of(const redisReply& reply) {
  return reply.str == nullptr ? std::string_view() : std::string_view(reply.str, reply.len);
}

inline bool is_error(const redisReply& reply) { return reply.type == REDIS_REPLY_ERROR; }

// Splits one connection's input into replies.
class ReplyParser {
 public:
  using ReplyPtr = Owned<redisReply, freeReplyObject>;

  void feed(std::string_view bytes) { redisReaderFeed(reader_.get(), bytes.data(), bytes.size()); }
  // Null if no complete reply is left.
  ReplyPtr next() {
    void* reply = nullptr;
    redisReaderGetReply(reader_.get(), &reply);
    return ReplyPtr(static_cast<redisReply*>(reply));
  }
  // Whether the input is not what Redis would send.
  bool is_broken() const { return reader_->err != 0 || reader_->len > max_buffered; }

 private:
  // Far above the largest reply asked for, which is a script's result or a Cluster's slots.
  static constexpr std::size_t max_buffered = 16 << 20;

  Owned<redisReader, redisReaderFree> reader_{redisReaderCreate()};
};

}  // namespace penstock::redis
