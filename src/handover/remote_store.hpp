#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "handover/channel.hpp"
#include "handover/limit_codec.hpp"
#include "limit/store.hpp"

namespace penstock::handover {

// How a store sends to the new process. Safe from any thread.
struct SuccessorLink {
  std::shared_ptr<const LimitCodec> codec;
  std::function<void(Message)> send;
};

// One loop's store once the counters have moved: it has the new process decide and settle.
class RemoteStore final : public limit::Store {
 public:
  // Answers for this store come back with its `number`.
  RemoteStore(SuccessorLink link, std::size_t number) : link_(std::move(link)), number_(number) {}

  limit::Verdict decide(limit::Decision& decision, Instant now) override;
  void withdraw(limit::Decision& decision) override;
  void settle(limit::DecisionEntry& entry, limit::Units cost, Instant now) override;
  // For an entry that this process charged, in a counter that has moved since.
  void settle_moved(const limit::DecisionEntry& entry, limit::Units cost) const;

  void on_answer(const Message& answer);

 private:
  struct SentDecision {
    limit::Decision* decision;
    // Of the latest answer, which is `pending` if the decision has joined a queue.
    std::optional<limit::Verdict> verdict;
  };

  void send_decision(limit::Decision& decision);
  void forget(limit::Decision& decision);
  void refund(const boost::json::array& entries) const;

  SuccessorLink link_;
  std::size_t number_;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, SentDecision> decisions_;
  std::unordered_map<const limit::Decision*, std::uint64_t> ids_;
};

}  // namespace penstock::handover
