#include "h1/body_reader.hpp"

#include <algorithm>

#include "h1/beast_parser.hpp"

namespace penstock::h1 {
namespace {

constexpr http::ParseError bad_chunk{400, "the chunked body is not valid"};
constexpr http::ParseError framing_too_large{400,
                                             "a chunk's size line or the trailers are too large"};
constexpr std::size_t max_chunk_extension = 4096;

class ChunkParser final : public BeastParser<false> {
 public:
  using Piece = BodyReader::Piece;

  explicit ChunkParser(http::Head& trailers) : trailers_(trailers) {
    ErrorCode error;
    feed("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", error);
  }

  Piece read(std::string_view bytes) {
    // Beast asserts if it is given the start of an empty body twice.
    if (!in_chunk_ && bytes.starts_with('0') && bytes.size() < 5) return {};
    piece_ = {};
    ErrorCode error;
    const bool was_in_chunk = in_chunk_;
    piece_.used = feed(bytes, error);
    const bool needs_more = error == boost::beast::http::error::need_more;
    if (error && !needs_more) piece_.error = bad_chunk;
    // Beast bounds neither size lines nor trailers.
    if (!was_in_chunk && (needs_more ? bytes.size() : piece_.used) > http::max_head_size) {
      piece_.error = framing_too_large;
    }
    return piece_;
  }

 private:
  void on_chunk_header_impl(std::uint64_t size, Text extensions, ErrorCode&) override {
    in_chunk_ = size > 0;
    if (extensions.size() > max_chunk_extension) piece_.error = framing_too_large;
    // A line break inside quotes is where two parsers would disagree on the chunk's start.
    if (!http::is_field_value(extensions)) piece_.error = bad_chunk;
  }

  std::size_t on_chunk_body_impl(std::uint64_t remaining, Text data, ErrorCode&) override {
    piece_.data = data;
    in_chunk_ = data.size() < remaining;
    return data.size();
  }

  void on_field(std::string_view name, std::string_view value) override {
    const http::Field field{name, value, http::identify(name)};
    if (!http::may_be_trailer(field)) return;
    if (trailers_.fields.size() == http::max_field_count) {
      piece_.error = framing_too_large;
    } else {
      trailers_.fields.add({trailers_.arena.copy(name), trailers_.arena.copy(value), field.id});
    }
  }

  http::Head& trailers_;
  Piece piece_;
  bool in_chunk_ = false;
};

}  // namespace

// Allocated apart, so that only connections that carry chunks pay for it.
struct BodyReader::Chunks {
  http::Head trailers;
  std::optional<ChunkParser> parser;
};

BodyReader::BodyReader() = default;
BodyReader::~BodyReader() = default;

void BodyReader::start(Framing framing, std::uint64_t length) {
  framing_ = framing;
  remaining_ = length;
  if (framing != Framing::chunked) return;
  if (!chunks_) chunks_ = std::make_unique<Chunks>();
  chunks_->trailers.clear();
  chunks_->parser.emplace(chunks_->trailers);
}

BodyReader::Piece BodyReader::read(std::string_view bytes) {
  if (framing_ == Framing::chunked) return chunks_->parser->read(bytes);
  if (framing_ == Framing::length) {
    bytes = bytes.substr(0, std::min<std::uint64_t>(bytes.size(), remaining_));
    remaining_ -= bytes.size();
  }
  return {.used = bytes.size(), .data = bytes};
}

bool BodyReader::is_done() const {
  return framing_ == Framing::chunked ? chunks_->parser->is_done() : remaining() == 0;
}

std::optional<std::uint64_t> BodyReader::remaining() const {
  return framing_ == Framing::length ? std::optional(remaining_) : std::nullopt;
}

const http::Fields& BodyReader::trailers() const {
  static const http::Fields none;
  return framing_ == Framing::chunked ? chunks_->trailers.fields : none;
}

std::size_t BodyReader::memory() const { return chunks_ ? chunks_->trailers.memory() : 0; }

}  // namespace penstock::h1
