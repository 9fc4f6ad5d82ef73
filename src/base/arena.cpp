#include "base/arena.hpp"

#include <algorithm>

namespace penstock {

void Arena::grow(std::size_t size) {
  room_ = std::max(size, block_size);
  CountedBlock& block = !first_ && room_ == block_size ? first_ : overflow_.emplace_back();
  block = make_counted_block(room_);
  next_ = block.get();
}

std::size_t Arena::memory() const {
  std::size_t total = first_ ? block_size : 0;
  for (const CountedBlock& block : overflow_) total += block.get_deleter().size;
  return total;
}

}  // namespace penstock
