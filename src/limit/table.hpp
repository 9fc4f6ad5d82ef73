#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <vector>

#include "base/digest.hpp"
#include "limit/algorithm.hpp"

namespace penstock::limit {

// Counters by key, in one flat array with no overhead but its empty slots.
//
// Digests are uniformly random, so a key's share of the number range says where in the array it
// belongs. The keys are kept in order, each at that place or just after it: a search stops early
// even at high load, and growing or sweeping is one pass from front to back.
//
// A state's address holds until the next insert() or sweep(). Not safe from several threads.
class Table {
 public:
  explicit Table(std::size_t width) : stride_(width + 1) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  // Empty if the key is absent.
  State find(const Digest& key);
  // For a key that is absent. May sweep to make room.
  State insert(const Digest& key, Tick now);

  // Call after changing when a state expires.
  void track_expiry(State state) { next_sweep_ = std::min(next_sweep_, state[0].time); }
  // Forgets the expired counters, if it is worth a look, and returns the memory they leave.
  void sweep(Tick now);

  // Remembers that the key has to be saved, at most once until the keys are taken.
  void mark_changed(const Digest& key, State state);
  // The same, for a key that is absent.
  void mark_gone(const Digest& key) { changed_.push_back(key); }
  std::vector<Digest> take_changed();

  void for_each(const std::function<void(const Digest&, State)>& visit) const;
  std::size_t size() const { return size_; }

 private:
  // A slot is the key, in the room of one cell, and then the state.
  Cell* slot(std::size_t index) const { return cells_ + index * stride_; }
  State state_in(Cell* slot) const { return {slot + 1, stride_ - 1}; }
  std::size_t lower_bound(const Digest& key) const;
  State place(const Digest& key);
  void resize(std::size_t slots);
  bool copy_into(Table& other) const;

  Cell* cells_ = nullptr;
  std::size_t stride_;
  std::size_t slots_ = 0;
  std::size_t size_ = 0;
  Tick next_sweep_ = std::numeric_limits<Tick>::max();
  Tick last_sweep_ = std::numeric_limits<Tick>::min() / 2;
  std::vector<Digest> changed_;
};

}  // namespace penstock::limit
