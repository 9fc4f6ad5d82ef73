#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/buffer.hpp"
#include "http/message.hpp"
#include "net/connection.hpp"

namespace penstock::h2 {

inline constexpr std::size_t frame_header_size = 9;

// Both take one whole frame.
bool is_headers_frame(std::string_view frame);
std::int32_t stream_of(std::string_view frame);

// The fields of a server's HEADERS frames, from when a frame is submitted until it goes out.
//
// Compressing them would take nghttp2 a fifth of a refusal's time. So it is given frames with no
// fields, and they are filled in here with uncompressed literals (RFC 7541, section 6.2.2), which
// touch no table. It holds a block for each frame in nghttp2's queue, and so has the same bound.
class HeadQueue {
 public:
  explicit HeadQueue(BufferPool& pool) : blocks_(pool) {}

  // Trailers have no status.
  void push(std::int32_t stream_id, std::optional<unsigned> status, const http::Head& head);
  // Writes a HEADERS frame with its block in it, and CONTINUATION frames for what does not fit.
  // With no block for that stream, it writes a reset in the frame's place and returns false.
  [[nodiscard]] bool fill(std::string_view frame, net::Connection& output);
  // The stream's next HEADERS frame will not be sent.
  void drop(std::int32_t stream_id);
  std::size_t memory() const { return blocks_.capacity(); }

 private:
  // Precedes each block.
  struct BlockPrefix {
    std::int32_t stream_id;
    std::uint32_t size;
  };

  BlockPrefix prefix_at(std::size_t offset) const;
  bool skip_to(std::int32_t stream_id);

  Buffer blocks_;
  // A change of its table's size that nghttp2 has announced in a frame that was not sent.
  std::string unsent_table_update_;
};

}  // namespace penstock::h2
