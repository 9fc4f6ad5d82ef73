#include "handover/remote_store.hpp"

#include "handover/numbers.hpp"

namespace penstock::handover {

using limit::Verdict;

Verdict RemoteStore::decide(limit::Petition& petition, Instant now) {
  if (!ids_.contains(&petition)) ask(petition);
  const std::optional<Verdict> verdict = questions_.at(ids_.at(&petition)).verdict;
  if (verdict && verdict != Verdict::pending) {
    forget(petition);
    return *verdict;
  }
  // The other process keeps the time, and the listener hears when it has decided.
  petition.ask_again = verdict ? now.steady + std::chrono::hours(1) : SteadyTime::max();
  return Verdict::pending;
}

void RemoteStore::ask(limit::Petition& petition) {
  ids_[&petition] = ++last_id_;
  questions_[last_id_] = {&petition};
  uplink_.send({{"type", "decide"},
                {"store", number_},
                {"id", last_id_},
                {"arrival", to_number(petition.arrival)},
                {"purpose", to_number(petition.purpose)},
                {"claims", uplink_.catalog->write(petition.claims)}});
}

void RemoteStore::forget(limit::Petition& petition) {
  questions_.erase(ids_.extract(&petition).mapped());
  petition.line.reset();
}

void RemoteStore::on_answer(const Message& answer) {
  const boost::json::array& claims = answer.at("claims").as_array();
  const auto verdict = number_as<Verdict>(answer.at("verdict"));
  const auto found = questions_.find(number_as<std::uint64_t>(answer.at("id")));
  if (found == questions_.end()) return verdict == Verdict::admitted ? give_back(claims) : void();

  limit::Petition& petition = *found->second.petition;
  found->second.verdict = verdict;
  for (std::size_t index = 0; index < petition.claims.size(); ++index) {
    Catalog::read_answer(claims.at(index), petition.claims[index]);
    if (verdict == Verdict::admitted) ++petition.claims[index].processes_ahead;
  }
  if (verdict == Verdict::pending) petition.line = number_as<std::size_t>(answer.at("line"));
  petition.listener->on_answered();
}

// The petition was withdrawn while its answer was on the way.
void RemoteStore::give_back(const boost::json::array& claims) const {
  for (const boost::json::value& claim : claims) {
    if (!number_as<bool>(claim.at("charged"))) continue;
    uplink_.send({{"type", "settle"}, {"claim", claim}, {"cost", 0}});
  }
}

void RemoteStore::withdraw(limit::Petition& petition) {
  const auto id = ids_.find(&petition);
  if (id == ids_.end()) return;
  uplink_.send({{"type", "withdraw"}, {"store", number_}, {"id", id->second}});
  const bool was_admitted = questions_.at(id->second).verdict == Verdict::admitted;
  forget(petition);
  for (limit::Claim& claim : petition.claims) {
    if (was_admitted && claim.charged) settle(claim, 0, {});
  }
}

void RemoteStore::settle(limit::Claim& claim, limit::Units cost, Instant /*now*/) {
  limit::Claim theirs = claim;
  --theirs.processes_ahead;
  uplink_.send({{"type", "settle"}, {"claim", uplink_.catalog->write(theirs)}, {"cost", cost}});
  claim.note_settled(cost);
}

void RemoteStore::settle_moved(const limit::Claim& claim, limit::Units cost) const {
  uplink_.send(
      {{"type", "settle_moved"}, {"claim", uplink_.catalog->write(claim)}, {"cost", cost}});
}

}  // namespace penstock::handover
