#include "handover/remote_store.hpp"

#include <ranges>

#include "handover/numbers.hpp"

namespace penstock::handover {

using limit::Verdict;

Verdict RemoteStore::decide(limit::Decision& decision, Instant now) {
  if (!ids_.contains(&decision)) send_decision(decision);
  const std::optional<Verdict> verdict = decisions_.at(ids_.at(&decision)).verdict;
  if (verdict && verdict != Verdict::pending) {
    forget(decision);
    return *verdict;
  }
  // The other process handles timeouts, and the listener is called when it has decided.
  decision.ask_again = verdict ? now.steady + std::chrono::hours(1) : SteadyTime::max();
  return Verdict::pending;
}

void RemoteStore::send_decision(limit::Decision& decision) {
  ids_[&decision] = ++last_id_;
  decisions_[last_id_] = {&decision};
  link_.send({{"type", "decide"},
              {"store", number_},
              {"id", last_id_},
              {"arrival", to_number(decision.arrival)},
              {"purpose", to_number(decision.purpose)},
              {"claims", link_.codec->write(decision.entries)}});
}

void RemoteStore::forget(limit::Decision& decision) {
  decisions_.erase(ids_.extract(&decision).mapped());
  decision.queue.reset();
}

void RemoteStore::on_answer(const Message& answer) {
  const boost::json::array& entries = answer.at("claims").as_array();
  const auto verdict = number_as<Verdict>(answer.at("verdict"));
  const auto found = decisions_.find(number_as<std::uint64_t>(answer.at("id")));
  if (found == decisions_.end()) return verdict == Verdict::admitted ? refund(entries) : void();

  limit::Decision& decision = *found->second.decision;
  found->second.verdict = verdict;
  for (auto [index, entry] : std::views::enumerate(decision.entries)) {
    LimitCodec::read_result(entries.at(index), entry);
    if (verdict == Verdict::admitted) ++entry.charge.processes_ahead;
  }
  if (verdict == Verdict::pending) decision.queue = number_as<std::size_t>(answer.at("line"));
  decision.listener->on_answered();
}

// The decision was withdrawn while its answer was on the way.
void RemoteStore::refund(const boost::json::array& entries) const {
  for (const boost::json::value& entry : entries) {
    if (!number_as<bool>(entry.at("charged"))) continue;
    link_.send({{"type", "settle"}, {"claim", entry}, {"cost", 0}});
  }
}

void RemoteStore::withdraw(limit::Decision& decision) {
  const auto id = ids_.find(&decision);
  if (id == ids_.end()) return;
  link_.send({{"type", "withdraw"}, {"store", number_}, {"id", id->second}});
  const bool was_admitted = decisions_.at(id->second).verdict == Verdict::admitted;
  forget(decision);
  for (limit::DecisionEntry& entry : decision.entries) {
    if (was_admitted && entry.result.charged) settle(entry, 0, {});
  }
}

void RemoteStore::settle(limit::DecisionEntry& entry, limit::Units cost, Instant /*now*/) {
  limit::DecisionEntry theirs = entry;
  --theirs.charge.processes_ahead;
  link_.send({{"type", "settle"}, {"claim", link_.codec->write(theirs)}, {"cost", cost}});
  entry.mark_settled(cost);
}

void RemoteStore::settle_moved(const limit::DecisionEntry& entry, limit::Units cost) const {
  link_.send({{"type", "settle_moved"}, {"claim", link_.codec->write(entry)}, {"cost", cost}});
}

}  // namespace penstock::handover
