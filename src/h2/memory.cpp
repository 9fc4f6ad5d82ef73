#include "h2/memory.hpp"

#include <malloc.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/counted_memory.hpp"

namespace penstock::h2 {
namespace {

// Blocks come from malloc, in multiples of this size.
constexpr std::size_t granule = 64;
constexpr std::size_t max_granules = 16;
#ifdef __SANITIZE_ADDRESS__
// A block that is kept would hide a use after it was freed.
constexpr std::size_t max_spares = 0;
#else
constexpr std::size_t max_spares = 256;
#endif

void* note_allocated(void* block) {
  counted_memory += static_cast<std::ptrdiff_t>(malloc_usable_size(block));
  return block;
}

void* note_freed(void* block) {
  counted_memory -= static_cast<std::ptrdiff_t>(malloc_usable_size(block));
  return block;
}

struct Spares {
  ~Spares() { clear(); }

  void clear() {
    while (count > 0) std::free(note_freed(blocks[--count]));
  }

  std::size_t count = 0;
  std::array<void*, max_spares + 1> blocks;
};

// By size in granules.
thread_local std::array<Spares, max_granules + 1> spares;

void* allocate(std::size_t size, void* /*unused*/) {
  const std::size_t granules = (size + granule - 1) / granule;
  if (granules > max_granules) return note_allocated(std::malloc(size));
  Spares& kept = spares[granules];
  return kept.count > 0 ? kept.blocks[--kept.count]
                        : note_allocated(std::malloc(granules * granule));
}

void release(void* block, void* /*unused*/) {
  if (block == nullptr) return;
  const std::size_t granules = malloc_usable_size(block) / granule;
  if (granules > max_granules || spares[granules].count == max_spares) {
    return std::free(note_freed(block));
  }
  Spares& kept = spares[granules];
  kept.blocks[kept.count++] = block;
}

void* allocate_zeroed(std::size_t count, std::size_t size, void* /*unused*/) {
  void* block = allocate(count * size, nullptr);
  return block != nullptr ? std::memset(block, 0, count * size) : nullptr;
}

void* reallocate(void* block, std::size_t size, void* /*unused*/) {
  return note_allocated(std::realloc(note_freed(block), size));
}

}  // namespace

nghttp2_mem* recycling_allocator() {
  static nghttp2_mem allocator{nullptr, allocate, release, allocate_zeroed, reallocate};
  return &allocator;
}

void free_spares() {
  for (Spares& kept : spares) kept.clear();
}

}  // namespace penstock::h2
