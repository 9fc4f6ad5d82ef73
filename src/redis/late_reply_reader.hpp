#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "net/connection.hpp"
#include "redis/parser.hpp"

namespace penstock::redis {

// Hears the text of a reply that was given up on, unless that is an error. It may be empty.
using OnLateReply = std::function<void(std::string_view)>;

// Goes on reading a connection that has timed out. A stalled Redis runs what it was sent as soon as
// it wakes, and only its replies tell what that has charged.
class LateReplyReader final : public net::LoopOwned, net::Connection::Handler {
 public:
  // `awaited` has an entry for each reply that is still to come.
  LateReplyReader(net::Loop& loop, std::unique_ptr<net::Connection> connection, Parser parser,
                  std::deque<OnLateReply> awaited);

 private:
  std::size_t on_input(std::string_view bytes) override;
  void on_input_end() override { end(); }
  void on_closed(std::string_view /*reason*/) override { end(); }
  void end();

  std::unique_ptr<net::Connection> connection_;
  Parser parser_;
  std::deque<OnLateReply> awaited_;
  net::Deadline patience_;
};

}  // namespace penstock::redis
