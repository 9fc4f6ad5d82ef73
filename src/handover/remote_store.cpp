#include "handover/remote_store.hpp"

#include "handover/numbers.hpp"

namespace penstock::handover {

using limit::Verdict;

Verdict RemoteStore::decide(limit::Decision& decision, Instant now) {
  if (!ids_.contains(&decision)) ask(decision);
  const std::optional<Verdict> verdict = questions_.at(ids_.at(&decision)).verdict;
  if (verdict && verdict != Verdict::pending) {
    forget(decision);
    return *verdict;
  }
  // The other process keeps the time, and the listener hears when it has decided.
  decision.ask_again = verdict ? now.steady + std::chrono::hours(1) : SteadyTime::max();
  return Verdict::pending;
}

void RemoteStore::ask(limit::Decision& decision) {
  ids_[&decision] = ++last_id_;
  questions_[last_id_] = {&decision};
  uplink_.send({{"type", "decide"},
                {"store", number_},
                {"id", last_id_},
                {"arrival", to_number(decision.arrival)},
                {"purpose", to_number(decision.purpose)},
                {"claims", uplink_.catalog->write(decision.entries)}});
}

void RemoteStore::forget(limit::Decision& decision) {
  questions_.erase(ids_.extract(&decision).mapped());
  decision.queue.reset();
}

void RemoteStore::on_answer(const Message& answer) {
  const boost::json::array& entries = answer.at("claims").as_array();
  const auto verdict = number_as<Verdict>(answer.at("verdict"));
  const auto found = questions_.find(number_as<std::uint64_t>(answer.at("id")));
  if (found == questions_.end()) return verdict == Verdict::admitted ? give_back(entries) : void();

  limit::Decision& decision = *found->second.decision;
  found->second.verdict = verdict;
  for (std::size_t index = 0; index < decision.entries.size(); ++index) {
    Catalog::read_answer(entries.at(index), decision.entries[index]);
    if (verdict == Verdict::admitted) ++decision.entries[index].charge.processes_ahead;
  }
  if (verdict == Verdict::pending) decision.queue = number_as<std::size_t>(answer.at("line"));
  decision.listener->on_answered();
}

// The decision was withdrawn while its answer was on the way.
void RemoteStore::give_back(const boost::json::array& entries) const {
  for (const boost::json::value& entry : entries) {
    if (!number_as<bool>(entry.at("charged"))) continue;
    uplink_.send({{"type", "settle"}, {"claim", entry}, {"cost", 0}});
  }
}

void RemoteStore::withdraw(limit::Decision& decision) {
  const auto id = ids_.find(&decision);
  if (id == ids_.end()) return;
  uplink_.send({{"type", "withdraw"}, {"store", number_}, {"id", id->second}});
  const bool was_admitted = questions_.at(id->second).verdict == Verdict::admitted;
  forget(decision);
  for (limit::DecisionEntry& entry : decision.entries) {
    if (was_admitted && entry.result.charged) settle(entry, 0, {});
  }
}

void RemoteStore::settle(limit::DecisionEntry& entry, limit::Units cost, Instant /*now*/) {
  limit::DecisionEntry theirs = entry;
  --theirs.charge.processes_ahead;
  uplink_.send({{"type", "settle"}, {"claim", uplink_.catalog->write(theirs)}, {"cost", cost}});
  entry.note_settled(cost);
}

void RemoteStore::settle_moved(const limit::DecisionEntry& entry, limit::Units cost) const {
  uplink_.send(
      {{"type", "settle_moved"}, {"claim", uplink_.catalog->write(entry)}, {"cost", cost}});
}

}  // namespace penstock::handover
