#pragma once

#include <map>
#include <memory>

#include "handover/switchable_store.hpp"

namespace penstock::handover {

// In the new process: decides and settles for the requests that the old one still has.
class DecisionServer final : limit::Waker {
 public:
  // The counters have all arrived, so every slot that is taken is the old process's.
  DecisionServer(net::Loop& loop, SwitchableStore& store, LimitCodec& codec, Channel& channel);
  ~DecisionServer();

  // Ignores other types of message.
  void on_message(std::string_view type, const Message& message);
  // The old process has ended, or crashed: frees what it still held.
  void release_all();

 private:
  class RemoteDecision;
  using SlotKey =
      std::tuple<const limit::Counters*, std::uint64_t, std::uint64_t, std::int64_t, int>;

  void wake(std::uint64_t waiter_id) override;
  void record_inherited_slots(limit::Counters& counters);
  void settle(const Message& message, bool has_moved);

  net::Loop& loop_;
  SwitchableStore& store_;
  LimitCodec& codec_;
  Channel& channel_;
  std::map<std::uint64_t, std::unique_ptr<RemoteDecision>> decisions_;
  // The slots that the old process holds: those that it had taken itself, and those given it since.
  // Each entry's cost is all that it holds of that counter under that receipt.
  std::map<SlotKey, limit::DecisionEntry> inherited_;
  std::map<SlotKey, limit::DecisionEntry> granted_;
};

}  // namespace penstock::handover
