#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/digest.hpp"
#include "limit/rule.hpp"

// What is asked of the counters, and what they answer.
namespace penstock::limit {

class Counters;

// What one request asks of one counter.
struct CounterCheck {
  Counters* counters = nullptr;
  Digest key;
  Rule rule;
  Units cost = 1;
  Duration max_wait{};
  // Zero for none, as it must be for a counter that callers share.
  Duration ban{};
  // The cost is not final until the request is settled.
  bool provisional = false;
  // Lack of room is noted and refuses nothing.
  bool dry_run = false;
  // The key gets a counter of its own even when the table is full.
  bool never_overflows = false;
  // It is counted in the store that all nodes share, where the key is known by its fingerprint.
  bool is_shared = false;
  Digest fingerprint;

  // Even a reservation of nothing needs something to be left.
  Units room_needed() const { return provisional ? std::max<Units>(cost, 1) : cost; }
  bool is_concurrency() const { return rule.shape.algorithm == Algorithm::concurrency; }
};

// The numbers are part of the handover's format.
enum class Purpose {
  charge = 0,
  // The checks are answered, and no counter changes, whatever their rules are.
  read = 1,
  // Clears each counter and its ban, and then reads. Requests in flight keep their concurrency
  // slots. Their reservations are cleared, so settling refunds nothing, as in a new window.
  reset = 2,
};

// All that one request asks of the counters.
struct LimitRequest {
  std::span<const CounterCheck> checks;
  Purpose purpose = Purpose::charge;
  // `max_wait` counts from here.
  SteadyTime arrival;
};

// The numbers are part of the handover's format.
enum class CountedBy : std::uint8_t {
  node = 0,
  // The store that all nodes share.
  store = 1,
  // This node, in place of a store that is down.
  fallback = 2,
};

struct CounterResult {
  // Of the counter that answered: the check's own, or else an overflow counter.
  Digest key;
  CountedBy counted_by = CountedBy::node;
  // The store is down and `on_failure` allows everything, so the check counts as unlimited.
  bool is_waived = false;

  bool lacked_room = false;
  bool banned = false;
  bool charged = false;
  // Until there is room, or `never`. Unknown, and so zero, for concurrency.
  Duration wait{};
  Usage usage;
  // The moment that `wait` and `usage` count from.
  Instant as_of;
};

// The counter, one of 4,096, that this key shares when its limit is full. It is in the key's own
// shard, whose lock is the one that is held.
inline Digest overflow_key(const Digest& key) {
  const std::uint64_t number = key.high & 0xfff;
  return {number << 52 | 0x1000 | number, 0};
}

inline bool is_overflow_key(const Digest& key) { return key.high == overflow_key(key).high; }

}  // namespace penstock::limit
