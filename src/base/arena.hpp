#pragma once

#include <algorithm>
#include <charconv>
#include <concepts>
#include <string_view>
#include <utility>
#include <vector>

#include "base/counted_memory.hpp"
#include "base/text.hpp"

namespace penstock {

// Storage for the text of one message. Views into it stay valid until clear(), moves of the
// arena included. The first block is kept, so a reused arena does not allocate.
// Once moved from, it must be cleared or assigned to.
class Arena {
 public:
  char* allocate(std::size_t size) {
    if (size > room_) grow(size);
    room_ -= size;
    return std::exchange(next_, next_ + size);
  }

  // Stores the concatenation of the parts, which are strings or integers.
  template <class... Parts>
  std::string_view join(const Parts&... parts) {
    const std::size_t max_size = (max_size_of(parts) + ...);
    char* const start = allocate(max_size);
    char* end = start;
    ((end = write(end, parts)), ...);
    room_ += next_ - end;
    next_ = end;
    return {start, end};
  }

  std::string_view copy(std::string_view text) { return join(text); }

  std::size_t memory() const {
    std::size_t total = first_ ? block_size : 0;
    for (const CountedBlock& block : overflow_) total += block.get_deleter().size;
    return total;
  }

  void clear() {
    // One outsized message must not pin its memory for as long as the arena is reused.
    overflow_.clear();
    next_ = first_.get();
    room_ = first_ ? block_size : 0;
  }

 private:
  static constexpr std::size_t block_size = 2048;
  static constexpr std::size_t max_digits = 20;

  static std::size_t max_size_of(std::string_view text) { return text.size(); }
  static std::size_t max_size_of(std::integral auto /*number*/) { return max_digits; }
  static char* write(char* at, std::string_view text) { return copy_text(at, text); }
  static char* write(char* at, std::integral auto number) {
    // Most numbers in a reply are seconds or small counts, and the general routine is slow to
    // start.
    if (std::cmp_greater_equal(number, 0) && std::cmp_less(number, 100)) {
      if (number >= 10) *at++ = static_cast<char>('0' + number / 10);
      *at = static_cast<char>('0' + number % 10);
      return at + 1;
    }
    return std::to_chars(at, at + max_digits, number).ptr;
  }

  [[gnu::noinline]] void grow(std::size_t size) {
    room_ = std::max(size, block_size);
    CountedBlock& block = !first_ && room_ == block_size ? first_ : overflow_.emplace_back();
    block = make_counted_block(room_);
    next_ = block.get();
  }

  CountedBlock first_;
  std::vector<CountedBlock> overflow_;
  char* next_ = nullptr;
  std::size_t room_ = 0;
};

}  // namespace penstock
