#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "h1/head_reader.hpp"

namespace penstock::h1 {

// Takes a body's bytes out of their framing.
class BodyReader {
 public:
  struct Piece {
    std::size_t used = 0;
    std::string_view data;
    std::optional<http::ParseError> error;
  };

  BodyReader();
  ~BodyReader();

  void start(Framing framing, std::uint64_t length);
  // Nothing used, and no error, means that more bytes are needed.
  Piece read(std::string_view bytes);

  bool is_done() const;
  Framing framing() const { return framing_; }
  // How much is still to come, if the framing tells.
  std::optional<std::uint64_t> remaining() const;
  // Once done; valid until the next start().
  const http::Fields& trailers() const;
  std::size_t memory() const;

 private:
  struct Chunks;

  std::uint64_t remaining_ = 0;
  std::unique_ptr<Chunks> chunks_;
  Framing framing_ = Framing::length;
};

}  // namespace penstock::h1
