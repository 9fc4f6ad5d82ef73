#include "base/buffer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace penstock {

CountedBlock BufferPool::take(std::size_t size) {
  assert(std::has_single_bit(size) && size >= smallest_block);
  const std::size_t index = std::countr_zero(size / smallest_block);
  if (index >= spare_.size() || spare_[index].empty()) return make_counted_block(size);
  CountedBlock block = std::move(spare_[index].back());
  spare_[index].pop_back();
  return block;
}

void BufferPool::recycle(CountedBlock block) {
  const std::size_t size = block.get_deleter().size;
  const std::size_t index = std::countr_zero(size / smallest_block);
  if (index < spare_.size() && spare_[index].size() * size < spare_bytes_per_size) {
    spare_[index].push_back(std::move(block));
  }
}

void BufferPool::free_spares() {
  for (auto& blocks : spare_) blocks.clear();
}

void Buffer::make_room(std::size_t count) {
  // Moving the bytes to the front pays only if it frees as much as it moves. Otherwise appends
  // would take quadratic time.
  if (size() + count > capacity() || size() > begin_) {
    return move_to_block_for(std::max(size() + count, 2 * size()));
  }
  std::memmove(block_.get(), view().data(), size());
  end_ -= std::exchange(begin_, 0);
}

void Buffer::move_to_block_for(std::size_t total) {
  CountedBlock larger = pool_.take(std::bit_ceil(std::max(total, BufferPool::smallest_block)));
  const std::size_t copied = view().copy(larger.get(), size());
  clear();
  block_ = std::move(larger);
  end_ = static_cast<std::uint32_t>(copied);
}

}  // namespace penstock
