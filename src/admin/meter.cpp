#include "admin/meter.hpp"

namespace penstock::admin {

class Meter::Question final : public Link<Meter>, limit::Listener {
 public:
  Question(Meter& meter, limit::Purpose purpose, std::vector<limit::Claim> claims,
           OnAnswer on_answer)
      : meter_(meter),
        petition_{.claims = std::move(claims),
                  .arrival = meter.loop_.now().steady,
                  .listener = this,
                  .purpose = purpose},
        on_answer_(std::move(on_answer)) {}

  void withdraw() { meter_.store_->withdraw(petition_); }

  void ask() {
    const limit::Verdict verdict = petition_.claims.empty()
                                       ? limit::Verdict::admitted
                                       : meter_.store_->decide(petition_, meter_.loop_.now());
    if (verdict == limit::Verdict::pending) return;
    const std::unique_ptr<Question> answered(this);
    const bool is_hearsay =
        std::ranges::count(petition_.claims, limit::Keeper::stand_in, &limit::Claim::keeper) > 0;
    on_answer_(petition_.claims, verdict == limit::Verdict::admitted && !is_hearsay);
  }

 private:
  void on_answered() override { meter_.loop_.defer(ask_again_); }

  Meter& meter_;
  limit::Petition petition_;
  OnAnswer on_answer_;
  net::Task ask_again_ = net::Task::of<&Question::ask>(this);
};

Meter::Meter(net::Loop& loop, std::unique_ptr<limit::Store> store)
    : loop_(loop), store_(std::move(store)) {}

Meter::~Meter() {
  questions_.clear_and_dispose([](Question* question) {
    question->withdraw();
    delete question;
  });
}

void Meter::ask(limit::Purpose purpose, std::vector<limit::Claim> claims, OnAnswer on_answer) {
  questions_.push_back(*new Question(*this, purpose, std::move(claims), std::move(on_answer)));
  questions_.back().ask();
}

}  // namespace penstock::admin
