#pragma once

#include <cassert>
#include <optional>
#include <vector>

#include "base/list.hpp"
#include "limit/check.hpp"

namespace penstock::limit {

// Tells a queued request to ask again. Safe from any thread; never calls back synchronously;
// ignores a waiter id that is unknown or stale.
class Waker {
 public:
  virtual void wake(std::uint64_t waiter_id) = 0;

 protected:
  ~Waker() = default;
};

// Told, on its own worker, that a store has answered: it is time to call decide() again, though
// not from within this call.
class AnswerListener {
 public:
  virtual void on_answered() = 0;

 protected:
  ~AnswerListener() = default;
};

// What a store has to remember of a charge in order to settle it.
struct Charge {
  Units cost = 0;
  bool provisional = false;
  // Names the window that was charged.
  std::int64_t receipt = 0;
  // Tells a charge from before a reset of the counter from one after it.
  std::int64_t epoch = 0;
  // After an upgrade: 1 if it was made by the process that took over from this one, and so on.
  std::uint8_t processes_ahead = 0;
};

// One check, which no store can change, beside its result.
struct DecisionEntry {
  explicit DecisionEntry(const CounterCheck& asked)
      : check(asked),
        result{asked.key, asked.is_shared ? CountedBy::store : CountedBy::node},
        charge{asked.cost, asked.provisional} {}

  const CounterCheck check;
  CounterResult result;
  Charge charge;
  // A store may let it wait this long, whatever its `max_wait`.
  Duration grace_period{};

  bool refuses() const { return result.lacked_room && !check.dry_run; }
  bool has_overflowed() const { return result.key != check.key; }

  // The check's settings as they apply, given its result.
  Rule rule() const {
    return result.is_waived ? Rule{check.rule.shape, unlimited, unlimited, check.rule.calendar}
                            : check.rule;
  }
  Duration ban() const { return result.is_waived || has_overflowed() ? Duration() : check.ban; }
  Duration max_wait() const { return std::max(check.max_wait, grace_period); }
  bool can_ever_fit() const { return std::max<Units>(check.room_needed(), 1) <= rule().capacity; }

  // If it lacks room: when to look again, unless a request that arrived then cannot wait so long.
  std::optional<SteadyTime> retry_time(SteadyTime arrival) const {
    if (max_wait() == Duration() || result.banned || result.wait == never) return {};
    const SteadyTime deadline = arrival + max_wait();
    const SteadyTime now = result.as_of.steady;
    if (check.is_concurrency()) return now < deadline ? std::optional(deadline) : std::nullopt;
    // A wait measured between two clocks is a little off each time.
    const Duration leeway = std::chrono::milliseconds(now > arrival ? 1 : 0);
    return now + result.wait <= deadline + leeway ? std::optional(now + result.wait) : std::nullopt;
  }

  void apply_ban(Duration left) {
    result.lacked_room = result.banned = true;
    result.wait = std::max(result.wait, left);
    result.usage.remaining = 0;
    result.usage.reset = std::max(result.usage.reset, left);
  }

  void add_to_usage(Units units) {
    result.usage.used = std::max<Units>(result.usage.used + units, 0);
    result.usage.remaining = std::max<Units>(rule().capacity - result.usage.used, 0);
  }

  // For a store that settles elsewhere, and gets no answer.
  void mark_settled(Units final_cost) {
    add_to_usage(final_cost - charge.cost);
    charge.cost = final_cost;
    charge.provisional = false;
  }
};

// What a store keeps about a decision between calls.
class StoreContext {};

// One LimitRequest's way through a store. It stays in place until it is decided or withdrawn, and
// is made to be reused.
struct Decision {
  void start(const LimitRequest& request) {
    assert(!queue && store_context == nullptr && "the last one was decided or withdrawn");
    purpose = request.purpose;
    arrival = request.arrival;
    entries.clear();
    for (const CounterCheck& check : request.checks) entries.emplace_back(check);
  }

  // Needed if the request may have to queue, and if the store may have to ask elsewhere.
  Waker* waker = nullptr;
  std::uint64_t waiter_id = 0;
  AnswerListener* listener = nullptr;

  Purpose purpose = Purpose::charge;
  SteadyTime arrival;
  // In the order of the checks.
  std::vector<DecisionEntry> entries;

  // While pending: when to ask again unless woken first, and the entry in whose queue it waits.
  SteadyTime ask_again;
  std::optional<std::size_t> queue;

  // For the stores alone. `turn` is its place among all that have ever queued.
  std::uint64_t turn = 0;
  StoreContext* store_context = nullptr;
  Link<Decision> pending_link;
};

}  // namespace penstock::limit
