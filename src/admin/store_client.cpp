#include "admin/store_client.hpp"

namespace penstock::admin {

class StoreClient::StoreQuery final : public Link<StoreClient>, limit::AnswerListener {
 public:
  StoreQuery(StoreClient& client, limit::Purpose purpose,
             std::span<const limit::CounterCheck> checks, OnAnswer on_answer)
      : client_(client), decision_{.listener = this}, on_answer_(std::move(on_answer)) {
    decision_.start({checks, purpose, client.loop_.now().steady});
  }

  void withdraw() { client_.store_->withdraw(decision_); }

  void ask() {
    const limit::Verdict verdict = decision_.entries.empty()
                                       ? limit::Verdict::admitted
                                       : client_.store_->decide(decision_, client_.loop_.now());
    if (verdict == limit::Verdict::pending) return;
    const std::unique_ptr<StoreQuery> answered(this);
    const bool used_fallback = std::ranges::any_of(decision_.entries, [](const auto& entry) {
      return entry.result.counted_by == limit::CountedBy::fallback;
    });
    on_answer_(decision_.entries, verdict == limit::Verdict::admitted && !used_fallback);
  }

 private:
  void on_answered() override { client_.loop_.defer(ask_again_); }

  StoreClient& client_;
  limit::Decision decision_;
  OnAnswer on_answer_;
  net::Task ask_again_ = net::Task::of<&StoreQuery::ask>(this);
};

StoreClient::StoreClient(net::Loop& loop, std::unique_ptr<limit::Store> store)
    : loop_(loop), store_(std::move(store)) {}

StoreClient::~StoreClient() {
  queries_.clear_and_dispose([](StoreQuery* query) {
    query->withdraw();
    delete query;
  });
}

void StoreClient::ask(limit::Purpose purpose, std::span<const limit::CounterCheck> checks,
                      OnAnswer on_answer) {
  queries_.push_back(*new StoreQuery(*this, purpose, checks, std::move(on_answer)));
  queries_.back().ask();
}

}  // namespace penstock::admin
