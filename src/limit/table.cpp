#include "limit/table.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

namespace penstock::limit {
namespace {

constexpr std::size_t page_size = 4096;
constexpr std::size_t min_slots = 4;
// However steadily keys expire, a table is not swept more often than this.
constexpr Tick min_sweep_interval = Duration(std::chrono::seconds(1)).count();

// The last bit of a stored key is given over to mark_changed(). A key of zero is an empty slot.
constexpr Units changed_bit = 1;

std::uint64_t order_of(const Cell* slot) { return static_cast<std::uint64_t>(slot->time); }
bool is_empty(const Cell* slot) { return slot->time == 0; }

// No key starts its search in the last slots. They take the run that overflows the end.
std::size_t ideal_slot(std::uint64_t order, std::size_t slots) {
  __extension__ using Product = unsigned __int128;
  return static_cast<std::size_t>(
      Product{order} * (slots - std::min<std::size_t>(slots / 32, 64)) >> 64);
}

// A table is kept between 74% and 88% full as it grows.
bool is_too_full(std::size_t size, std::size_t slots) { return size * 100 > slots * 88; }
std::size_t slots_for(std::size_t size) { return std::max(size * 100 / 74 + 1, min_slots); }

// Whole pages come straight from the kernel, so that freeing them returns them to it.
Cell* allocate(std::size_t count) {
  if (count * sizeof(Cell) < page_size / 2) return new Cell[count];
  void* const pages = mmap(nullptr, count * sizeof(Cell), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<Cell*>(pages);
}

void release(Cell* cells, std::size_t count) {
  if (count * sizeof(Cell) < page_size / 2) return delete[] cells;
  munmap(cells, count * sizeof(Cell));
}

std::size_t filling_whole_pages(std::size_t slots, std::size_t slot_size) {
  if (slots * slot_size < page_size / 2) return slots;
  return (slots * slot_size + page_size - 1) / page_size * page_size / slot_size;
}

}  // namespace

Table::~Table() { release(cells_, slots_ * stride_); }

std::size_t Table::lower_bound(const Digest& key) const {
  std::size_t index = ideal_slot(key.high, slots_);
  while (index < slots_ && !is_empty(slot(index)) && order_of(slot(index)) < key.high) ++index;
  return index;
}

State Table::find(const Digest& key) {
  const Units rest = static_cast<Units>(key.low) | changed_bit;
  for (std::size_t index = lower_bound(key); index < slots_ && order_of(slot(index)) == key.high;
       ++index) {
    if ((slot(index)->units | changed_bit) == rest) return state_in(slot(index));
  }
  return {};
}

State Table::insert(const Digest& key, Tick now) {
  if (is_too_full(size_ + 1, slots_)) {
    sweep(now);
    if (is_too_full(size_ + 1 + size_ / 16, slots_)) resize(slots_for(size_ + 1));
  }
  for (;; resize(slots_ + slots_ / 16 + 1)) {
    if (const State state = place(key); !state.empty()) return state;
  }
}

// Fails when the key's run has reached the end of the array.
State Table::place(const Digest& key) {
  const std::size_t index = lower_bound(key);
  std::size_t gap = index;
  while (gap < slots_ && !is_empty(slot(gap))) ++gap;
  if (gap == slots_) return {};

  std::copy_backward(slot(index), slot(gap), slot(gap + 1));
  std::fill_n(slot(index), stride_, Cell{});
  *slot(index) = {static_cast<Tick>(key.high), static_cast<Units>(key.low) & ~changed_bit};
  ++size_;
  return state_in(slot(index));
}

void Table::resize(std::size_t slots) {
  for (;; slots += slots / 16 + 1) {
    Table resized(stride_ - 1);
    slots = filling_whole_pages(slots, stride_ * sizeof(Cell));
    resized.cells_ = allocate(slots * stride_);
    resized.slots_ = slots;
    if (!copy_into(resized)) continue;
    std::swap(cells_, resized.cells_);
    std::swap(slots_, resized.slots_);
    return;
  }
}

bool Table::copy_into(Table& other) const {
  std::size_t next = 0;
  for (const Cell* from = cells_; from != slot(slots_); from += stride_) {
    if (is_empty(from)) continue;
    next = std::max(next, ideal_slot(order_of(from), other.slots_));
    if (next == other.slots_) return false;
    std::copy_n(from, stride_, other.slot(next++));
  }
  return true;
}

void Table::sweep(Tick now) {
  if (now < next_sweep_ || (now >= last_sweep_ && now - last_sweep_ < min_sweep_interval)) return;
  last_sweep_ = now;
  next_sweep_ = std::numeric_limits<Tick>::max();
  std::size_t next = 0;
  for (std::size_t index = 0; index < slots_; ++index) {
    Cell* const from = slot(index);
    if (is_empty(from)) continue;
    if (state_in(from)[0].time <= now) {
      *from = {};
      --size_;
      continue;
    }
    track_expiry(state_in(from));
    next = std::max(next, ideal_slot(order_of(from), slots_));
    if (next != index) {
      std::copy_n(from, stride_, slot(next));
      *from = {};
    }
    ++next;
  }
  if (2 * slots_for(size_) < slots_) resize(slots_for(size_));
}

void Table::for_each(const std::function<void(const Digest&, State)>& visit) const {
  for (Cell* one = cells_; one != slot(slots_); one += stride_) {
    if (!is_empty(one))
      visit({order_of(one), static_cast<std::uint64_t>(one->units)}, state_in(one));
  }
}

void Table::mark_changed(const Digest& key, State state) {
  Units& flags = (state.data() - 1)->units;
  if ((flags & changed_bit) != 0) return;
  changed_.push_back(key);
  flags |= changed_bit;
}

std::vector<Digest> Table::take_changed() {
  for (const Digest& key : changed_) {
    if (const State state = find(key); !state.empty()) (state.data() - 1)->units &= ~changed_bit;
  }
  return std::exchange(changed_, {});
}

}  // namespace penstock::limit
