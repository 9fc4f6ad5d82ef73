#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/throttle.hpp"
#include "shared/batch_item.hpp"

namespace penstock::shared {

// Collects ops into as few calls as it can: one for many groups, or on Cluster one per group.
// Requests that ask the same of the same counters are merged into one group. The work in flight is
// bounded, so that Redis soon gets to the other workers.
class Batcher {
 public:
  // Called once for each add(), and never from within it.
  class ResultHandler {
   public:
    // Its request was the `rank`th in the group, of which the first `admitted` were admitted.
    struct GroupPosition {
      std::size_t tag;
      std::size_t rank;
      std::size_t admitted;
    };
    virtual void on_replies(const GroupPosition& position, std::span<CounterReply> replies) = 0;
    virtual void on_failure(std::size_t tag, std::span<const BatchItem> items,
                            redis::CallError error) = 0;

   protected:
    ~ResultHandler() = default;
  };

  // Gets the refund for a charge that Redis made after the call had timed out.
  using OnLateCharge = std::function<void(const BatchItem& refund)>;

  Batcher(net::Loop& loop, StoreBackend& backend, const UnsyncedKeys& unsynced_keys,
          OnLateCharge on_late_charge);
  ~Batcher();

  // Sets the item's `caller` and `slot`. False if its primary is down or the queue is full.
  bool locate(BatchItem& item);
  // The items have been located, and share a slot.
  void add(ScriptAction action, std::span<const BatchItem> items, ResultHandler& handler,
           std::size_t tag = 0);
  bool is_idle() const { return spare_.size() == batches_.size(); }

 private:
  class Batch;

  struct RecentGroup {
    Batch* batch = nullptr;
    std::size_t group = 0;
    std::uint64_t serial = 0;
  };

  Batch& batch_with_room();
  SteadyTime flush_time() const;
  void maybe_flush();
  void flush();
  void update_copy(const BatchItem& item, const CounterReply& reply);

  net::Loop& loop_;
  StoreBackend& backend_;
  const UnsyncedKeys& unsynced_keys_;
  OnLateCharge on_late_charge_;
  std::vector<std::unique_ptr<Batch>> batches_;
  std::vector<Batch*> spare_;
  std::vector<Batch*> unsent_;
  std::vector<Batch*> sending_;
  std::size_t unsent_work_ = 0;
  std::size_t work_in_flight_ = 0;
  log::Throttle overflows_;
  // The latest group for each hash of a key. An entry may be stale, so it is checked before use.
  std::array<RecentGroup, 1024> recent_groups_{};
  // Groups are numbered. For each hash of a key, the last one that adjusts it.
  std::array<std::uint64_t, 1024> last_adjustments_{};
  std::uint64_t last_serial_ = 0;
  net::Task maybe_flush_ = net::Task::of<&Batcher::maybe_flush>(this);
  SteadyTime last_sent_;
  std::size_t last_requests_ = 0;
  // The timer will flush the unsent batches.
  bool is_delaying_ = false;
  net::Timer flush_timer_;
  std::vector<CounterReply> replies_;
  std::vector<limit::Cell> cells_;
};

}  // namespace penstock::shared
