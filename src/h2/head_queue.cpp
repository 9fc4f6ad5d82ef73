#include "h2/head_queue.hpp"

#include <nghttp2/nghttp2.h>

#include <boost/endian/conversion.hpp>
#include <cstring>

#include "base/text.hpp"

namespace penstock::h2 {
namespace {

// Every peer has to take frames of this size.
constexpr std::size_t max_payload = 16 * 1024;
// A literal's first byte and its two lengths, for text of up to 2 MB.
constexpr std::size_t max_literal_overhead = 9;
// Enough for the status and the length.
constexpr std::size_t room_for_own_fields = 48;

// How a literal starts: with a name from HPACK's static table, or with one that follows.
constexpr std::string_view status_name = "\x08";
constexpr std::string_view length_name = "\x0f\x0d";
constexpr std::string_view type_name = "\x0f\x10";
constexpr std::string_view date_name = "\x0f\x12";
constexpr char literal_name = 0;
// The payload of a RST_STREAM frame.
constexpr std::string_view internal_error("\0\0\0\x02", 4);

// An integer with a prefix of seven bits (RFC 7541, section 5.1).
char* put_size(char* at, std::size_t size) {
  if (size >= 127) {
    *at++ = 127;
    for (size -= 127; size >= 128; size >>= 7) *at++ = static_cast<char>(size | 128);
  }
  *at = static_cast<char>(size);
  return at + 1;
}

char* put_value(char* at, std::string_view value) {
  return copy_text(put_size(at, value.size()), value);
}

char* put_name(char* at, const http::Field& field) {
  if (field.id == http::FieldId::content_type) return copy_text(at, type_name);
  if (field.id == http::FieldId::date) return copy_text(at, date_name);
  *at = literal_name;
  return copy_in_lower_case(put_size(at + 1, field.name.size()), field.name);
}

char* put_block(char* at, std::optional<unsigned> status, const http::Head& head) {
  if (status) at = put_value(copy_text(at, status_name), Digits(*status).view());
  for (const http::Field& field : head.fields) {
    if (field.id != http::FieldId::host) at = put_value(put_name(at, field), field.value);
  }
  if (!head.content_length) return at;
  return put_value(copy_text(at, length_name), Digits(*head.content_length).view());
}

void put_frame(net::Connection& output, std::uint8_t type, std::uint8_t flags,
               std::int32_t stream_id, std::string_view first, std::string_view second) {
  const std::size_t size = first.size() + second.size();
  char* const at = output.extend(frame_header_size + size);
  auto* const header = reinterpret_cast<unsigned char*>(at);
  boost::endian::store_big_u24(header, static_cast<std::uint32_t>(size));
  header[3] = type;
  header[4] = flags;
  boost::endian::store_big_s32(header + 5, stream_id);
  copy_text(copy_text(at + frame_header_size, first), second);
}

}  // namespace

void HeadQueue::push(std::int32_t stream_id, std::optional<unsigned> status,
                     const http::Head& head) {
  std::size_t max_size = room_for_own_fields;
  for (const http::Field& field : head.fields) {
    max_size += field.name.size() + field.value.size() + max_literal_overhead;
  }
  char* const start = blocks_.extend(sizeof(BlockPrefix) + max_size);
  char* const block = start + sizeof(BlockPrefix);
  const BlockPrefix prefix{stream_id,
                           static_cast<std::uint32_t>(put_block(block, status, head) - block)};
  std::memcpy(start, &prefix, sizeof(prefix));
  blocks_.shrink(max_size - prefix.size);
}

bool is_headers_frame(std::string_view frame) { return frame[3] == NGHTTP2_HEADERS; }

std::int32_t stream_of(std::string_view frame) {
  return boost::endian::load_big_s32(reinterpret_cast<const unsigned char*>(frame.data()) + 5);
}

// nghttp2 sends frames in the order they came, so the blocks ahead are of frames that it dropped.
bool HeadQueue::skip_to(std::int32_t stream_id) {
  for (std::size_t at = 0; at < blocks_.size(); at += sizeof(BlockPrefix) + prefix_at(at).size) {
    if (prefix_at(at).stream_id != stream_id) continue;
    blocks_.consume(at);
    return true;
  }
  return false;
}

bool HeadQueue::fill(std::string_view frame, net::Connection& output) {
  const std::int32_t stream_id = stream_of(frame);
  // Empty, unless nghttp2 has a change of its table's size to announce.
  std::string_view table_update = frame.substr(frame_header_size);
  if (!table_update.empty() || !unsent_table_update_.empty())
    table_update = unsent_table_update_.append(table_update);
  if (!skip_to(stream_id)) {
    put_frame(output, NGHTTP2_RST_STREAM, NGHTTP2_FLAG_NONE, stream_id, internal_error, {});
    return false;
  }
  const std::uint32_t size = prefix_at(0).size;
  std::string_view rest = blocks_.view().substr(sizeof(BlockPrefix), size);
  std::uint8_t type = NGHTTP2_HEADERS;
  std::uint8_t flags = frame[4] & NGHTTP2_FLAG_END_STREAM;
  while (table_update.size() + rest.size() > max_payload) {
    const std::string_view piece = rest.substr(0, max_payload - table_update.size());
    rest.remove_prefix(piece.size());
    put_frame(output, std::exchange(type, NGHTTP2_CONTINUATION), std::exchange(flags, 0), stream_id,
              std::exchange(table_update, {}), piece);
  }
  put_frame(output, type, flags | NGHTTP2_FLAG_END_HEADERS, stream_id, table_update, rest);
  blocks_.consume(sizeof(BlockPrefix) + size);
  unsent_table_update_.clear();
  return true;
}

void HeadQueue::drop(std::int32_t stream_id) {
  if (blocks_.empty() || prefix_at(0).stream_id != stream_id) return;
  blocks_.consume(sizeof(BlockPrefix) + prefix_at(0).size);
}

HeadQueue::BlockPrefix HeadQueue::prefix_at(std::size_t offset) const {
  BlockPrefix prefix{};
  std::memcpy(&prefix, blocks_.view().data() + offset, sizeof(prefix));
  return prefix;
}

}  // namespace penstock::h2
