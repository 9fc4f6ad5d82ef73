#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "net/connection.hpp"
#include "redis/reply_parser.hpp"

namespace penstock::redis {

// Gets the text of a reply that came after its timeout, unless that is an error. It may be null.
using OnLateReply = std::function<void(std::string_view)>;

// Keeps reading a connection that has timed out. A stalled Redis runs what it was sent as soon as
// it wakes, and only its replies tell what those commands did.
class LateReplyReader final : public net::LoopOwned, net::Connection::Handler {
 public:
  // `pending` has an entry for each reply that is still to come.
  LateReplyReader(net::Loop& loop, std::unique_ptr<net::Connection> connection, ReplyParser parser,
                  std::deque<OnLateReply> pending)
      : LoopOwned(loop),
        connection_(std::move(connection)),
        parser_(std::move(parser)),
        pending_(std::move(pending)) {
    connection_->set_handler(*this);
    deadline_.set(max_lifetime);
  }

 private:
  // A server is reconnected to about once a second at most, so this bounds their number too.
  static constexpr Duration max_lifetime = std::chrono::seconds(30);

  std::size_t on_input(std::string_view bytes) override {
    parser_.feed(bytes);
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto reply = parser_.next();
      if (!reply) break;
      if (pending_.front() && !is_error(*reply)) pending_.front()(text_of(*reply));
    }
    if (pending_.empty() || parser_.is_broken()) end();
    return bytes.size();
  }
  void on_input_end() override { end(); }
  void on_closed(std::string_view /*reason*/) override { end(); }
  void end() {
    connection_->close();
    deadline_.clear();
    destroy_later();
  }

  std::unique_ptr<net::Connection> connection_;
  ReplyParser parser_;
  std::deque<OnLateReply> pending_;
  net::Deadline deadline_{loop(), [this] { end(); }};
};

}  // namespace penstock::redis
