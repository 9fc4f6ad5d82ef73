#include "fuzz/message.hpp"

#include <format>

#include "fuzz/target.hpp"
#include "fuzz/wire.hpp"
#include "h1/body_reader.hpp"
#include "h1/writer.hpp"
#include "http/reply.hpp"

namespace penstock::fuzz {
namespace {

std::string describe_fields(const http::Fields& fields) {
  std::string text;
  for (const http::Field& field : fields) {
    text.append("[").append(field.name).append("=").append(field.value).append("]");
  }
  return text;
}

// Trailers are left out where a stated length leaves HTTP/1 no place for them.
template <class Head>
std::string describe_rest(const Message<Head>& message) {
  const Head& head = message.head;
  const bool has_trailers = head.has_body && !head.content_length;
  return std::format("{} upgrade={} body={} {}\n", describe_fields(head.fields), head.upgrade,
                     message.body, has_trailers ? describe_fields(message.trailers.fields) : "");
}

auto parse_head(std::string_view text, http::RequestHead& head) {
  return h1::parse_request(text, head);
}

auto parse_head(std::string_view text, http::ResponseHead& head) {
  return h1::parse_response(text, false, head);
}

// Drives the readers as a session does: what they leave is offered again, with more behind it.
template <class Head>
class Reader {
 public:
  explicit Reader(const std::vector<std::string_view>& pieces)
      : next_(pieces.begin()), end_(pieces.end()) {}

  bool read(Message<Head>& message) {
    h1::HeadFinder finder;
    h1::ParseResult<std::size_t> size = 0;
    while (unused_.empty() || (size = finder.find(unused_)) == 0UZ) {
      if (!take_more()) return false;
    }
    if (!size) return false;
    const auto info = parse_head(std::string_view(unused_).substr(0, *size), message.head);
    if (!info) return false;
    unused_.erase(0, *size);
    body_.start(info->framing, message.head.has_body ? message.head.content_length.value_or(0) : 0);
    return read_body(message);
  }

 private:
  bool read_body(Message<Head>& message) {
    while (!body_.is_done()) {
      const auto piece = unused_.empty() ? h1::BodyReader::Piece{} : body_.read(unused_);
      if (piece.error) return false;
      require(piece.used <= unused_.size(), "no more is used than was given");
      message.body += piece.data;
      unused_.erase(0, piece.used);
      if (piece.used == 0 && !take_more()) return body_.framing() == h1::Framing::until_close;
    }
    message.trailers.copy_fields(body_.trailers());
    return true;
  }

  bool take_more() {
    if (next_ == end_) return false;
    unused_ += *next_++;
    return true;
  }

  std::vector<std::string_view>::const_iterator next_;
  std::vector<std::string_view>::const_iterator end_;
  std::string unused_;
  h1::BodyReader body_;
};

template <class Head>
std::string read_all(const std::vector<std::string_view>& pieces, bool checks_round_trip) {
  Reader<Head> reader(pieces);
  std::string text;
  while (true) {
    Message<Head> message;
    if (!reader.read(message)) return text;
    if (checks_round_trip) require_round_trip(message);
    text += describe(message);
  }
}

void write_head(net::Connection& to, const http::RequestHead& head, h1::Framing framing) {
  h1::write_request_head(to, head, framing);
}

void write_head(net::Connection& to, const http::ResponseHead& head, h1::Framing framing) {
  h1::write_response_head(to, head, framing, {});
}

template <class Head>
void check_round_trip(const Message<Head>& message) {
  static Wire wire;
  static const auto connection = wire.take_connection();
  const Head& head = message.head;
  const auto framing =
      head.has_body && !head.content_length ? h1::Framing::chunked : h1::Framing::length;
  // Twice, so that a message which takes too much or too little spoils its twin.
  for (int copy = 0; copy < 2; ++copy) {
    write_head(*connection, head, framing);
    for (const auto piece : cut(message.body, 4)) h1::write_data(*connection, framing, piece);
    h1::write_end(*connection, framing, message.trailers.fields);
  }
  const std::string written = wire.take_received();
  // The few bytes that the writer adds can take a head past the reader's bound.
  if (written.size() / 2 - message.body.size() > http::max_head_size) return;
  require_same(describe(message) + describe(message), read_all<Head>({written}, false),
               "what is written is read back as the same message");
}

}  // namespace

std::string describe(const Request& request) {
  return std::format("{} {} te={} {}", request.head.method, request.head.target,
                     request.head.accepts_trailers, describe_rest(request));
}

std::string describe(const Response& response) {
  const http::ResponseHead& head = response.head;
  return std::format("{} {} {}", head.status,
                     head.reason.empty() ? http::reason_phrase(head.status) : head.reason,
                     describe_rest(response));
}

std::string read_requests(const std::vector<std::string_view>& pieces) {
  return read_all<http::RequestHead>(pieces, pieces.size() == 1);
}

std::string read_responses(const std::vector<std::string_view>& pieces) {
  return read_all<http::ResponseHead>(pieces, pieces.size() == 1);
}

void require_round_trip(const Request& request) {
  // An HTTP/1.0 request may lack it, and is given one on its way to the upstream.
  if (request.head.fields.has(http::FieldId::host)) check_round_trip(request);
}

void require_round_trip(const Response& response) { check_round_trip(response); }

}  // namespace penstock::fuzz
