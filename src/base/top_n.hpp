#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "base/digest.hpp"

namespace penstock {

// Counts the most frequent keys, in constant time, with memory that grows with the keys up to
// `capacity`. `Payload` is what the user keeps about a key, and has a `Digest key`.
//
// Counts are exact until more than `capacity` keys have come, and are lower bounds from then on.
// A new key then evicts the lightest of a few entries and inherits its weight, so that a flood of
// new keys does not push out the frequent ones (Space-Saving, by Metwally, Agrawal and El Abbadi).
template <class Payload, std::uint32_t capacity>
class TopN {
 public:
  struct Entry {
    // The next entry in the same bucket.
    std::uint32_t next;
    // The count, plus the weight of the entry that it evicted. It saturates.
    std::uint32_t weight;
    std::uint64_t count;
    Payload payload;
  };

  // Counts the key once. If the count is then 1, the caller must fill in the payload: apart from
  // its key, it may be an evicted key's, left so that its strings can reuse their memory.
  Entry& add(const Digest& key) {
    Entry& entry = find_or_insert(key);
    ++entry.count;
    if (entry.weight < max_weight) ++entry.weight;
    return entry;
  }

  // Sets each count to `new_count(entry)`, and forgets inherited weights.
  void recount(auto new_count) {
    for (Entry& entry : entries_) {
      entry.count = new_count(entry);
      entry.weight = static_cast<std::uint32_t>(std::min<std::uint64_t>(entry.count, max_weight));
    }
  }

  // In no order.
  std::span<const Entry> entries() const { return entries_; }
  bool is_exact() const { return !has_evicted_; }

 private:
  static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();
  static constexpr std::uint32_t max_weight = std::numeric_limits<std::uint32_t>::max();
  // How many entries a bucket has on average when the table is full.
  static constexpr std::uint32_t bucket_size = 4;
  static_assert(capacity > 0 && capacity % bucket_size == 0);

  // Multiplying spreads keys that are not random, and maps them to a bucket without a division.
  std::uint32_t& bucket_of(const Digest& key) {
    return buckets_[((key.high * 0x9e3779b97f4a7c15U) >> 32) * buckets_.size() >> 32];
  }

  // Inlined, with the rare steps kept out of line, because it runs for every request.
  [[gnu::always_inline]] Entry& find_or_insert(const Digest& key) {
    Entry* lightest = nullptr;
    std::uint32_t size = 0;
    for (std::uint32_t at = bucket_of(key); at != none; at = entries_[at].next, ++size) {
      Entry& entry = entries_[at];
      if (entry.payload.key == key) return entry;
      if (lightest == nullptr || entry.weight < lightest->weight) lightest = &entry;
    }
    const bool is_full = entries_.size() == capacity;
    has_evicted_ = is_full;
    // Every key competes for at least `bucket_size` entries, however the first keys fell.
    Entry& entry =
        is_full && size >= bucket_size ? *lightest : link(is_full ? steal() : append(), key);
    entry.payload.key = key;
    entry.count = 0;
    return entry;
  }

  Entry& link(std::uint32_t index, const Digest& key) {
    entries_[index].next = std::exchange(bucket_of(key), index);
    return entries_[index];
  }

  [[gnu::noinline]] std::uint32_t append() {
    const auto size = static_cast<std::uint32_t>(entries_.size());
    if (size == buckets_.size() && size < capacity / bucket_size) {
      buckets_.assign(std::min(2 * size, capacity / bucket_size), none);
      for (std::uint32_t index = 0; index < size; ++index) link(index, entries_[index].payload.key);
    }
    entries_.emplace_back();
    return size;
  }

  // Unlinks the lightest entry of a bucket that has more than its share. In a full table no bucket
  // grows past its share, so the search never has to go back.
  [[gnu::noinline]] std::uint32_t steal() {
    for (;; ++oversized_) {
      assert(oversized_ < buckets_.size());
      std::uint32_t* lightest = &buckets_[oversized_];
      std::uint32_t size = 0;
      for (std::uint32_t* at = lightest; *at != none; at = &entries_[*at].next, ++size) {
        if (entries_[*at].weight < entries_[*lightest].weight) lightest = at;
      }
      if (size > bucket_size) return std::exchange(*lightest, entries_[*lightest].next);
    }
  }

  // The index of each bucket's first entry.
  std::vector<std::uint32_t> buckets_{none};
  std::vector<Entry> entries_;
  // No bucket before this one has more than its share.
  std::uint32_t oversized_ = 0;
  bool has_evicted_ = false;
};

}  // namespace penstock
