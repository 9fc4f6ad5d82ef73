#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "handover/remote_store.hpp"
#include "limit/local_store.hpp"
#include "net/poller.hpp"

namespace penstock::handover {

class StoreSwitch;

// One loop's store. Counters are decided on in one process at a time: this one until an upgrade,
// and from then on the new one. An entry is settled according to who charged it:
//
//   the new process   there, through its own store
//   this process      here, since this store must tell Redis and the upgrade may yet fail;
//                     and in the new process's tables, if its count went there
//   an older process  in the tables alone, here and in any newer process
class SwitchableStore final : public limit::Store {
 public:
  // On the main thread, before the loop runs. It must last until the main loop has stopped.
  SwitchableStore(StoreSwitch& all, net::Loop& loop, std::unique_ptr<limit::Store> own);

  limit::Verdict decide(limit::Decision& decision, Instant now) override;
  void withdraw(limit::Decision& decision) override;
  void settle(limit::DecisionEntry& entry, limit::Units cost, Instant now) override;
  bool is_idle() const override;
  // For an entry that an earlier process charged, in a counter that it has handed over.
  void settle_moved(limit::DecisionEntry& entry, limit::Units cost, Instant now) {
    settle_in_both(tables_, entry, cost, now);
  }

 private:
  friend StoreSwitch;
  using PendingList =
      boost::intrusive::list<limit::Decision,
                             boost::intrusive::member_hook<limit::Decision, Link<limit::Decision>,
                                                           &limit::Decision::pending_link>,
                             boost::intrusive::constant_time_size<false>>;

  struct PostponedSettlement {
    limit::DecisionEntry entry;
    limit::Units cost;
    limit::Store* store;
  };

  void settle_in_both(limit::Store& here, limit::DecisionEntry& entry, limit::Units cost,
                      Instant now);
  void apply_postponed();
  void await_refunds(std::function<void()> then);
  limit::Store& current() { return remote_ ? *remote_ : *own_; }
  void switch_to(const std::optional<SuccessorLink>& link);

  StoreSwitch& all_;
  net::Loop& loop_;
  const std::size_t number_;
  std::unique_ptr<limit::Store> own_;
  limit::LocalStore tables_;
  std::optional<RemoteStore> remote_;
  // Set from the switch until the last changes have been exported. The new process is told of each
  // settlement, and would apply it twice if it were among those changes too.
  std::optional<std::vector<PostponedSettlement>> postponed_;
  PendingList pending_;
  std::optional<net::Poller> refunds_;
};

// Switches all of a process's stores. For the main thread.
class StoreSwitch {
 public:
  // Returns at once. `then` is called on another thread, when no store decides here any more and
  // all that was pending has been sent to the new process.
  void hand_over(const SuccessorLink& link, const std::function<void()>& then) const;
  // After that, once the last changes have been sent. `then` is called in the same way, when the
  // shared store has received everything that was refunded or settled up to the switch.
  void on_exported(const std::function<void()>& then) const;
  void take_back() const;
  void dispatch_answer(const Message& answer) const;

  // Set, from any thread, while an older process still has requests under way.
  std::atomic<bool> has_predecessor = false;

 private:
  friend SwitchableStore;
  std::vector<SwitchableStore*> stores_;
};

}  // namespace penstock::handover
