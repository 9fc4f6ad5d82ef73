#include "handover/decision_server.hpp"

#include "handover/numbers.hpp"
#include "limit/counters.hpp"
#include "net/events.hpp"

namespace penstock::handover {
namespace {

// Each of the old process's stores numbers its own decisions.
std::uint64_t waiter_id_of(const Message& message) {
  return number_as<std::uint64_t>(message.at("store")) << 48 |
         number_as<std::uint64_t>(message.at("id"));
}

// Slots that this process granted are freed by their receipts, wherever they were charged.
// Inherited ones are just counts in a table, which does not keep the last bit of a key.
auto slot_key_of(const limit::DecisionEntry& entry, bool was_granted) {
  return std::tuple(entry.check.counters, entry.result.key.high, entry.result.key.low >> 1,
                    was_granted ? entry.charge.receipt : 0,
                    was_granted ? entry.charge.processes_ahead : 0);
}

}  // namespace

class DecisionServer::RemoteDecision final : limit::AnswerListener {
 public:
  RemoteDecision(DecisionServer& server, const Message& message)
      : server_(server),
        reply_{{"type", "answer"}, {"store", message.at("store")}, {"id", message.at("id")}},
        decision_{.waker = &server,
                  .waiter_id = waiter_id_of(message),
                  .listener = this,
                  .purpose = number_as<limit::Purpose>(message.at("purpose")),
                  .arrival = number_as<SteadyTime>(message.at("arrival"))} {
    for (const auto& entry : message.at("claims").as_array()) {
      decision_.entries.push_back(server.codec_.read(entry));
    }
  }

  void withdraw() { server_.store_.withdraw(decision_); }

  // Destroys this object once there is a verdict.
  void decide() {
    const limit::Verdict verdict = server_.store_.decide(decision_, server_.loop_.now());
    if (verdict == limit::Verdict::pending) return wait();
    for (const limit::DecisionEntry& entry : decision_.entries) {
      if (!entry.result.charged || !entry.check.is_concurrency()) continue;
      const auto [held, is_new] = server_.granted_.try_emplace(slot_key_of(entry, true), entry);
      if (!is_new) held->second.charge.cost += entry.charge.cost;
    }
    send_answer(verdict);
    server_.decisions_.erase(auto(decision_.waiter_id));
  }

 private:
  void on_answered() override { server_.loop_.defer(decide_again_); }

  void wait() {
    if (decision_.ask_again == SteadyTime::max()) return;
    timer_.set(decision_.ask_again);
    if (!decision_.queue || reply_.contains("line")) return;
    reply_["line"] = *decision_.queue;
    send_answer(limit::Verdict::pending);
  }

  void send_answer(limit::Verdict verdict) {
    reply_["verdict"] = to_number(verdict);
    reply_["claims"] = server_.codec_.write(decision_.entries);
    server_.channel_.send(reply_);
  }

  DecisionServer& server_;
  Message reply_;
  limit::Decision decision_;
  net::Task decide_again_ = net::Task::of<&RemoteDecision::decide>(this);
  net::Timer timer_{server_.loop_, [this] { on_answered(); }};
};

DecisionServer::DecisionServer(net::Loop& loop, SwitchableStore& store, LimitCodec& codec,
                               Channel& channel)
    : loop_(loop), store_(store), codec_(codec), channel_(channel) {
  for (const auto& counters : codec.limits()) {
    if (counters->shape().algorithm == limit::Algorithm::concurrency) {
      record_inherited_slots(*counters);
    }
  }
}

DecisionServer::~DecisionServer() {
  for (const auto& [waiter_id, decision] : decisions_) decision->withdraw();
}

void DecisionServer::record_inherited_slots(limit::Counters& counters) {
  for (const auto& [key, count] : counters.slots_in_use()) {
    const limit::DecisionEntry entry({&counters, key, {counters.shape()}, count});
    inherited_.emplace(slot_key_of(entry, false), entry);
  }
}

void DecisionServer::on_message(std::string_view type, const Message& message) {
  if (type == "decide") {
    (decisions_[waiter_id_of(message)] = std::make_unique<RemoteDecision>(*this, message))
        ->decide();
  } else if (type == "withdraw") {
    if (const auto decision = decisions_.extract(waiter_id_of(message)))
      decision.mapped()->withdraw();
  } else if (type == "settle" || type == "settle_moved") {
    settle(message, type == "settle_moved");
  }
}

void DecisionServer::wake(std::uint64_t waiter_id) {
  loop_.post([this, waiter_id] {
    if (const auto found = decisions_.find(waiter_id); found != decisions_.end())
      found->second->decide();
  });
}

void DecisionServer::settle(const Message& message, bool has_moved) {
  limit::DecisionEntry entry = codec_.read(message.at("claim"));
  const auto cost = number_as<limit::Units>(message.at("cost"));
  auto& held = has_moved ? inherited_ : granted_;
  const auto slots = held.find(slot_key_of(entry, !has_moved));
  if (slots != held.end()) {
    slots->second.charge.cost -= entry.charge.cost;
    if (slots->second.charge.cost <= 0) held.erase(slots);
  }
  has_moved ? store_.settle_moved(entry, cost, loop_.now())
            : store_.settle(entry, cost, loop_.now());
}

void DecisionServer::release_all() {
  for (const auto& [waiter_id, decision] : std::exchange(decisions_, {})) decision->withdraw();
  for (auto& [slots, entry] : std::exchange(granted_, {})) store_.settle(entry, 0, loop_.now());
  for (auto& [slots, entry] : std::exchange(inherited_, {})) {
    store_.settle_moved(entry, 0, loop_.now());
  }
}

}  // namespace penstock::handover
