#include "handover/decision_server.hpp"

#include "handover/numbers.hpp"
#include "limit/counters.hpp"
#include "net/events.hpp"

namespace penstock::handover {
namespace {

// Each of the old process's stores numbers its own questions.
std::uint64_t ticket_of(const Message& message) {
  return number_as<std::uint64_t>(message.at("store")) << 48 |
         number_as<std::uint64_t>(message.at("id"));
}

// Slots that this process granted are freed by their receipts, wherever they were charged.
// Inherited ones are just counts in a table, which does not keep the last bit of a key.
auto slots_of(const limit::Claim& claim, bool was_granted) {
  return std::tuple(claim.counters, claim.key.high, claim.key.low >> 1,
                    was_granted ? claim.receipt : 0, was_granted ? claim.processes_ahead : 0);
}

}  // namespace

class DecisionServer::Question final : limit::Listener {
 public:
  Question(DecisionServer& server, const Message& message)
      : server_(server),
        reply_{{"type", "answer"}, {"store", message.at("store")}, {"id", message.at("id")}},
        petition_{.waker = &server,
                  .ticket = ticket_of(message),
                  .arrival = number_as<SteadyTime>(message.at("arrival")),
                  .listener = this,
                  .purpose = number_as<limit::Purpose>(message.at("purpose"))} {
    for (const auto& claim : message.at("claims").as_array()) {
      petition_.claims.push_back(server.catalog_.read(claim));
    }
  }

  void withdraw() { server_.store_.withdraw(petition_); }

  // Destroys the question once it is decided.
  void ask() {
    const limit::Verdict verdict = server_.store_.decide(petition_, server_.loop_.now());
    if (verdict == limit::Verdict::pending) return wait();
    for (const limit::Claim& claim : petition_.claims) {
      if (!claim.charged || !claim.is_concurrency()) continue;
      const auto [held, is_new] = server_.granted_.try_emplace(slots_of(claim, true), claim);
      if (!is_new) held->second.cost += claim.cost;
    }
    answer(verdict);
    server_.questions_.erase(auto(petition_.ticket));
  }

 private:
  void on_answered() override { server_.loop_.defer(ask_again_); }

  void wait() {
    if (petition_.ask_again == SteadyTime::max()) return;
    timer_.set(petition_.ask_again);
    if (!petition_.line || reply_.contains("line")) return;
    reply_["line"] = *petition_.line;
    answer(limit::Verdict::pending);
  }

  void answer(limit::Verdict verdict) {
    reply_["verdict"] = to_number(verdict);
    reply_["claims"] = server_.catalog_.write(petition_.claims);
    server_.channel_.send(reply_);
  }

  DecisionServer& server_;
  Message reply_;
  limit::Petition petition_;
  net::Task ask_again_ = net::Task::of<&Question::ask>(this);
  net::Timer timer_{server_.loop_, [this] { on_answered(); }};
};

DecisionServer::DecisionServer(net::Loop& loop, SwitchableStore& store, Catalog& catalog,
                               Channel& channel)
    : loop_(loop), store_(store), catalog_(catalog), channel_(channel) {
  for (const auto& counters : catalog.limits()) {
    if (counters->shape().algorithm == limit::Algorithm::concurrency) {
      note_inherited_slots(*counters);
    }
  }
}

DecisionServer::~DecisionServer() {
  for (const auto& [ticket, question] : questions_) question->withdraw();
}

void DecisionServer::note_inherited_slots(limit::Counters& counters) {
  for (const auto& [key, count] : counters.slots_in_use()) {
    const limit::Claim claim{&counters, key, {counters.shape()}, count};
    inherited_.emplace(slots_of(claim, false), claim);
  }
}

void DecisionServer::on_message(std::string_view type, const Message& message) {
  if (type == "decide") {
    (questions_[ticket_of(message)] = std::make_unique<Question>(*this, message))->ask();
  } else if (type == "withdraw") {
    if (const auto question = questions_.extract(ticket_of(message))) question.mapped()->withdraw();
  } else if (type == "settle" || type == "settle_moved") {
    settle(message, type == "settle_moved");
  }
}

void DecisionServer::wake(std::uint64_t ticket) {
  loop_.post([this, ticket] {
    if (const auto found = questions_.find(ticket); found != questions_.end()) found->second->ask();
  });
}

void DecisionServer::settle(const Message& message, bool has_moved) {
  limit::Claim claim = catalog_.read(message.at("claim"));
  const auto cost = number_as<limit::Units>(message.at("cost"));
  auto& held = has_moved ? inherited_ : granted_;
  const auto slots = held.find(slots_of(claim, !has_moved));
  if (slots != held.end()) {
    slots->second.cost -= claim.cost;
    if (slots->second.cost <= 0) held.erase(slots);
  }
  has_moved ? store_.settle_moved(claim, cost, loop_.now())
            : store_.settle(claim, cost, loop_.now());
}

void DecisionServer::release_all() {
  for (const auto& [ticket, question] : std::exchange(questions_, {})) question->withdraw();
  for (auto& [slots, claim] : std::exchange(granted_, {})) store_.settle(claim, 0, loop_.now());
  for (auto& [slots, claim] : std::exchange(inherited_, {})) {
    store_.settle_moved(claim, 0, loop_.now());
  }
}

}  // namespace penstock::handover
