#pragma once

#include <cstddef>
#include <memory>
#include <utility>

// Counts the memory that connections and requests take, for `buffer_memory`. It is counted when it
// is allocated, spares included, so a request that only reuses memory costs nothing to count.
namespace penstock {

// What this thread has allocated, less what it has freed.
inline constinit thread_local std::ptrdiff_t counted_memory = 0;

template <class Element>
struct CountedAllocator {
  using value_type = Element;

  Element* allocate(std::size_t count) {
    counted_memory += static_cast<std::ptrdiff_t>(count * sizeof(Element));
    return std::allocator<Element>().allocate(count);
  }

  void deallocate(Element* elements, std::size_t count) {
    counted_memory -= static_cast<std::ptrdiff_t>(count * sizeof(Element));
    std::allocator<Element>().deallocate(elements, count);
  }

  friend bool operator==(CountedAllocator, CountedAllocator) = default;
};

struct CountedDeleter {
  void operator()(char* bytes) const { CountedAllocator<char>().deallocate(bytes, size); }
  std::size_t size = 0;
};

using CountedBlock = std::unique_ptr<char[], CountedDeleter>;

// Its bytes are not initialised.
inline CountedBlock make_counted_block(std::size_t size) {
  return {CountedAllocator<char>().allocate(size), CountedDeleter{size}};
}

// Counts, for as long as it lives, an estimate of memory that is allocated some other way.
class MemoryEstimate {
 public:
  explicit MemoryEstimate(std::size_t bytes) { set(bytes); }
  MemoryEstimate(const MemoryEstimate&) = delete;
  ~MemoryEstimate() { set(0); }

  std::size_t bytes() const { return bytes_; }
  void set(std::size_t bytes) {
    counted_memory += static_cast<std::ptrdiff_t>(bytes - std::exchange(bytes_, bytes));
  }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace penstock
