#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "handover/catalog.hpp"
#include "handover/channel.hpp"
#include "limit/store.hpp"

namespace penstock::handover {

// The way to the new process. Safe from any thread.
struct Uplink {
  std::shared_ptr<const Catalog> catalog;
  std::function<void(Message)> send;
};

// One loop's store once the counters have moved: it has the new process decide and settle.
class RemoteStore final : public limit::Store {
 public:
  // Answers for this store come back with its `number`.
  RemoteStore(Uplink uplink, std::size_t number) : uplink_(std::move(uplink)), number_(number) {}

  limit::Verdict decide(limit::Decision& decision, Instant now) override;
  void withdraw(limit::Decision& decision) override;
  void settle(limit::DecisionEntry& entry, limit::Units cost, Instant now) override;
  // For an entry that this process charged, in a counter that has moved since.
  void settle_moved(const limit::DecisionEntry& entry, limit::Units cost) const;

  void on_answer(const Message& answer);

 private:
  struct Question {
    limit::Decision* decision;
    // Of the latest answer, which is `pending` if the decision has joined a queue.
    std::optional<limit::Verdict> verdict;
  };

  void ask(limit::Decision& decision);
  void forget(limit::Decision& decision);
  void give_back(const boost::json::array& entries) const;

  Uplink uplink_;
  std::size_t number_;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, Question> questions_;
  std::unordered_map<const limit::Decision*, std::uint64_t> ids_;
};

}  // namespace penstock::handover
