#include "redis/late_reply_reader.hpp"

namespace penstock::redis {
namespace {

// A server is taken back into use about once a second at most, so this bounds their number too.
constexpr Duration longest_straggle = std::chrono::seconds(30);

}  // namespace

LateReplyReader::LateReplyReader(net::Loop& loop, std::unique_ptr<net::Connection> connection,
                                 Parser parser, std::deque<OnLateReply> awaited)
    : LoopOwned(loop),
      connection_(std::move(connection)),
      parser_(std::move(parser)),
      awaited_(std::move(awaited)),
      patience_(loop, [this] { end(); }) {
  connection_->set_handler(*this);
  patience_.set(longest_straggle);
}

std::size_t LateReplyReader::on_input(std::string_view bytes) {
  parser_.feed(bytes);
  for (; !awaited_.empty(); awaited_.pop_front()) {
    const Parser::Reply reply = parser_.next();
    if (!reply) break;
    if (awaited_.front() && !is_error(*reply)) awaited_.front()(text_of(*reply));
  }
  if (awaited_.empty() || parser_.is_broken()) end();
  return bytes.size();
}

void LateReplyReader::end() {
  connection_->close();
  patience_.clear();
  destroy_later();
}

}  // namespace penstock::redis
