#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/throttle.hpp"
#include "shared/client.hpp"
#include "shared/item.hpp"

namespace penstock::shared {

// Gathers orders into as few calls as it can: one for many groups, or on Cluster one for each.
// Requests that ask the same of the same counters are folded into one group. Only so much is
// under way at once, so that Redis soon gets round to the other workers.
class Batcher {
 public:
  // Hears once of each group that it adds, and never from within add().
  class Sender {
   public:
    // Its request was the `rank`th of the group, and the first `admitted` of them were.
    struct Place {
      std::size_t tag;
      std::size_t rank;
      std::size_t admitted;
    };
    virtual void on_answers(const Place& place, std::span<Answer> answers) = 0;
    virtual void on_failure(std::size_t tag, std::span<const Item> items,
                            Call::Failure failure) = 0;

   protected:
    ~Sender() = default;
  };

  // Hears of a charge that was made after its requests had been told of a failure.
  using OnLateCharge = std::function<void(const Item& refund)>;

  Batcher(net::Loop& loop, Client& client, const UnsyncedKeys& unsynced_keys,
          OnLateCharge on_late_charge);
  ~Batcher();

  // Returns whether the item's counter can be reached, and there is room in the queue.
  bool locate(Item& item);
  // The items have been located, and share a slot.
  void add(Action action, std::span<const Item> items, Sender& sender, std::size_t tag = 0);
  bool is_idle() const { return spare_.size() == batches_.size(); }

 private:
  class Batch;

  struct Fold {
    Batch* batch = nullptr;
    std::size_t group = 0;
    std::uint64_t serial = 0;
  };

  Batch& batch_with_room();
  SteadyTime end_of_gathering() const;
  void on_turn();
  void flush();
  void remember(const Item& item, const Answer& answer);

  net::Loop& loop_;
  Client& client_;
  const UnsyncedKeys& unsynced_keys_;
  OnLateCharge on_late_charge_;
  std::vector<std::unique_ptr<Batch>> batches_;
  std::vector<Batch*> spare_;
  std::vector<Batch*> unsent_;
  std::vector<Batch*> sending_;
  std::size_t unsent_work_ = 0;
  std::size_t work_under_way_ = 0;
  log::Throttle overflows_;
  // The latest group for each hash of a key. An entry may be stale, so it is checked before use.
  std::array<Fold, 1024> folds_{};
  // Groups are numbered. For each hash of a key, the last one that adjusts it.
  std::array<std::uint64_t, 1024> last_adjustments_{};
  std::uint64_t last_serial_ = 0;
  net::Task turn_ = net::Task::of<&Batcher::on_turn>(this);
  SteadyTime last_sent_;
  std::size_t last_requests_ = 0;
  // The timer will send what is unsent.
  bool is_gathering_ = false;
  net::Timer gathering_timer_;
  SteadyTime timer_due_ = SteadyTime::max();
  std::vector<Answer> answers_;
  std::vector<limit::Cell> cells_;
};

}  // namespace penstock::shared
