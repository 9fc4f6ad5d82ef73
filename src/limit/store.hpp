#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/digest.hpp"
#include "base/list.hpp"
#include "limit/rule.hpp"

namespace penstock::limit {

class Counters;

// Tells a waiting request to ask again. Safe from any thread; never calls back synchronously;
// ignores a ticket that is unknown or stale.
class Waker {
 public:
  virtual void wake(std::uint64_t ticket) = 0;

 protected:
  ~Waker() = default;
};

// Hears, on its own worker, that a store has answered: it is time to call decide() again, though
// not from within this call.
class Listener {
 public:
  virtual void on_answered() = 0;

 protected:
  ~Listener() = default;
};

// Who keeps a claim's count.
enum class Keeper : std::uint8_t {
  node,
  // The store that all nodes share.
  store,
  // This node, until it can tell the store.
  stand_in,
};

// Of the counter that a key shares, one of 4,096, when its limit is full. It keeps the bits that
// choose the shard, whose lock is the one that is held.
inline Digest overflow_key(const Digest& key) {
  const std::uint64_t number = key.high & 0xfff;
  return {number << 52 | 0x1000 | number, 0};
}

inline bool is_overflow_key(const Digest& key) { return key.high == overflow_key(key).high; }

// What one request asks of one counter, and the answer.
struct Claim {
  Counters* counters = nullptr;
  // A store may redirect this to an overflow counter.
  Digest key;
  Rule rule;
  Units cost = 1;
  Duration max_wait{};
  // Zero for none, as it must be for a counter that callers share.
  Duration ban{};
  // The cost is not final until settle().
  bool provisional = false;
  // Lack of room is noted and refuses nothing.
  bool dry_run = false;
  // The key gets a counter of its own even when the table is full.
  bool privileged = false;
  Keeper keeper = Keeper::node;
  // Unless the node is the keeper: the key as every node knows it.
  Digest fingerprint;
  // The shared store has just refused this key, so what it said then may be repeated.
  bool was_refused_lately = false;

  // After an upgrade: 1 if it was decided by the process that took over from this one, and so on.
  std::uint8_t processes_ahead = 0;

  // The store's answer.
  bool lacked_room = false;
  bool banned = false;
  bool charged = false;
  // Until there is room, or `never`. Unknown, and so zero, for concurrency.
  Duration wait{};
  Standing standing;
  // The moment that `wait` and `standing` count from.
  Instant as_of;
  // Names the window that was charged.
  std::int64_t receipt = 0;
  // Tells a charge from before a reset of the counter from one after it.
  std::int64_t epoch = 0;

  bool refuses() const { return lacked_room && !dry_run; }
  // Even a reservation of nothing needs something to be left.
  Units room_needed() const { return provisional ? std::max<Units>(cost, 1) : cost; }
  bool can_ever_fit() const { return room_needed() <= rule.capacity && rule.capacity > 0; }
  bool is_concurrency() const { return rule.shape.algorithm == Algorithm::concurrency; }

  void apply_ban(Duration left) {
    lacked_room = banned = true;
    wait = std::max(wait, left);
    standing.remaining = 0;
    standing.reset = std::max(standing.reset, left);
  }

  // For a store that settles elsewhere, and will not hear back.
  void note_settled(Units final_cost) {
    add_to_standing(final_cost - cost);
    cost = final_cost;
    provisional = false;
  }

  void add_to_standing(Units units) {
    standing.used = std::max<Units>(standing.used + units, 0);
    standing.remaining = std::max<Units>(rule.capacity - standing.used, 0);
  }
};

// What a store keeps about a petition between calls.
class Errand {};

enum class Purpose {
  charge,
  // The claims are answered, and no counter changes, whatever their rules are. One whose keeper
  // comes back as `stand_in` was answered from this node's copy.
  read,
  // Clears each claim's counter and ban, and then reads. Requests in flight keep their concurrency
  // slots. Their reservations are forgiven, so settling gives nothing back, as in a new window.
  reset,
};

// All that one request asks. It stays in place until it is decided or withdrawn.
struct Petition {
  std::vector<Claim> claims;
  Waker* waker = nullptr;
  std::uint64_t ticket = 0;
  SteadyTime arrival;
  Listener* listener = nullptr;
  Purpose purpose = Purpose::charge;

  // While pending: when to ask again unless woken first, and the claim in whose line it stands.
  SteadyTime ask_again;
  std::optional<std::size_t> line;
  // Its place among all that have ever waited.
  std::uint64_t turn = 0;
  Errand* errand = nullptr;
  // For a store to list the petitions that are pending.
  Link<Petition> pending_link;
};

// `unavailable`: the shared store is down, and the config says to deny or the purpose is to reset.
// Such a reset may have cleared some of its counters, or may yet.
enum class Verdict { admitted, refused, pending, unavailable };

// Where counts are kept, as one worker sees it.
class Store {
 public:
  virtual ~Store() = default;

  // Charges every claim or none. After `pending`, call it again or withdraw().
  virtual Verdict decide(Petition& petition, Instant now) = 0;
  virtual void withdraw(Petition& petition) = 0;

  // Replaces a charged claim's cost, once. A concurrency slot is freed by settling on 0.
  virtual void settle(Claim& claim, Units cost, Instant now) = 0;

  // Whether all that it was told has reached the counters.
  virtual bool is_idle() const { return true; }
  // Whether it keeps charges for a shared store that is down.
  virtual bool has_untold_charges() const { return false; }
};

}  // namespace penstock::limit
