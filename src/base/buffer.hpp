#pragma once

#include <array>
#include <cassert>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/counted_memory.hpp"
#include "base/text.hpp"

namespace penstock {

// Spare blocks for one thread's buffers, in sizes that double.
class BufferPool {
 public:
  static constexpr std::size_t smallest_block = 4096;

  // `size` is a power of two, and at least `smallest_block`.
  CountedBlock take(std::size_t size);
  void recycle(CountedBlock block);
  void free_spares();

 private:
  static constexpr std::size_t spare_bytes_per_size = 1024 * 1024;
  // The blocks at index i have the size `smallest_block << i`.
  std::array<std::vector<CountedBlock>, 8> spare_;
};

// A contiguous queue of bytes. It has memory only while it has bytes, which keeps an idle
// connection small. Its owner must limit its size.
class Buffer {
 public:
  explicit Buffer(BufferPool& pool) : pool_(pool) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { clear(); }

  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  // The memory that it holds.
  std::size_t capacity() const { return block_.get_deleter().size; }
  // Valid until the buffer next changes.
  std::string_view view() const { return {block_.get() + begin_, size()}; }

  // Adds `count` bytes at the back, for the caller to fill.
  char* extend(std::size_t count) {
    if (count > capacity() - end_) make_room(count);
    char* const added = block_.get() + end_;
    end_ += static_cast<std::uint32_t>(count);
    return added;
  }

  // Makes room for `total` bytes, the present ones included.
  void reserve(std::size_t total) {
    if (total > capacity()) move_to_block_for(total);
  }

  // Removes the last `count` bytes, which the caller did not fill.
  void shrink(std::size_t count) {
    assert(count <= size());
    end_ -= static_cast<std::uint32_t>(count);
  }

  void append(std::string_view bytes) {
    if (!bytes.empty()) copy_text(extend(bytes.size()), bytes);
  }

  // Drops `count` bytes from the front.
  void consume(std::size_t count) {
    assert(count <= size());
    begin_ += static_cast<std::uint32_t>(count);
    if (empty()) clear();
  }

  void clear() {
    if (block_) pool_.recycle(std::exchange(block_, {}));
    begin_ = end_ = 0;
  }

 private:
  void make_room(std::size_t count);
  void move_to_block_for(std::size_t total);

  BufferPool& pool_;
  CountedBlock block_;
  std::uint32_t begin_ = 0;
  std::uint32_t end_ = 0;
};

}  // namespace penstock
