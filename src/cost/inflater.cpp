#include "cost/inflater.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

#include "base/text.hpp"

namespace penstock::cost {
namespace {

// zlib's way of naming a format. Servers mean two things by "deflate": with a header, and without.
int window_bits_for(unsigned char first_byte) {
  if (first_byte == 0x1f) return MAX_WBITS + 16;
  return (first_byte & 0x0fU) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

}  // namespace

bool Inflater::knows(std::string_view coding) {
  return equals_ignoring_case(coding, "gzip") || equals_ignoring_case(coding, "x-gzip") ||
         equals_ignoring_case(coding, "deflate");
}

Inflater::Inflater() = default;

Inflater::~Inflater() {
  if (stream_) inflateEnd(stream_.get());
}

void Inflater::feed(std::string_view bytes, const std::function<void(std::string_view)>& take) {
  if (bytes.empty()) return;
  if (!stream_) {
    stream_ = std::make_unique<z_stream>();
    if (inflateInit2(stream_.get(), window_bits_for(bytes.front())) != Z_OK) throw std::bad_alloc();
  }
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = static_cast<uInt>(bytes.size());
  std::array<char, 16384> block;
  for (int result = Z_OK; result == Z_OK;) {
    stream_->next_out = reinterpret_cast<Bytef*>(block.data());
    stream_->avail_out = block.size();
    result = inflate(stream_.get(), Z_NO_FLUSH);
    take({block.data(), block.size() - stream_->avail_out});
    // Another gzip member may follow.
    if (result == Z_STREAM_END) result = inflateReset(stream_.get());
  }
}

}  // namespace penstock::cost
