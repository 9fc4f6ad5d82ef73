#pragma once

#include <memory>
#include <optional>

#include "admission/limiter.hpp"
#include "net/events.hpp"
#include "proxy/errors.hpp"
#include "proxy/proxy.hpp"
#include "upstream/call.hpp"

namespace penstock::proxy {

// The one forwarding path: a request is admitted, forwarded and finished. Its two directions run
// on their own, each pausing its source while its sink is congested.
class Exchange final : public net::LoopOwned, public Link<Exchange>, limit::AnswerListener {
 public:
  explicit Exchange(Proxy& proxy);

  void begin(http::ClientStream& client, http::RequestHead& head);
  // A limit that holds the request may have room for it now.
  void wake();
  bool is_held() const { return phase_ == Phase::held; }
  bool is_cancelled() const { return phase_ == Phase::cancelled; }
  const WorkerConfig& config() const { return *config_; }
  // Moves to the excerpt, or starts again under the new config if it is not decided yet. Returns
  // false if it can do neither just now.
  bool leave_old_config(admission::PolicySubset& subset,
                        const boost::intrusive_ptr<WorkerConfig>& its_config);
  // Runs exactly once per request, however it went, and gives the exchange back for reuse.
  void finish();

 private:
  enum class Phase {
    deciding,
    gathering_body,
    held,
    awaiting_response,
    responding,
    responded,
    // The client has left, and its concurrency slot is kept while the upstream may be at work.
    cancelled,
  };

  struct ClientSide final : http::StreamListener {
    explicit ClientSide(Exchange& owner) : exchange(owner) {}
    void on_data(std::string_view data) override { exchange.on_request_data(data); }
    void on_end(const http::Fields& trailers) override { exchange.on_request_end(trailers); }
    void on_half_close() override { exchange.on_client_half_close(); }
    http::ReadAhead wants_read_ahead(std::size_t held) const override {
      return exchange.wants_read_ahead(held);
    }
    void on_drained() override { exchange.on_client_drained(); }
    void on_failure(const http::Failure& failure) override { exchange.on_client_failure(failure); }
    Exchange& exchange;
  };

  struct UpstreamSide final : http::ResponseListener {
    explicit UpstreamSide(Exchange& owner) : exchange(owner) {}
    void on_head(http::ResponseHead& head) override { exchange.on_response_head(head); }
    void on_data(std::string_view data) override { exchange.on_response_data(data); }
    void on_end(const http::Fields& trailers) override { exchange.on_response_end(trailers); }
    void on_drained() override { exchange.on_upstream_drained(); }
    void on_failure(const http::Failure& failure) override {
      exchange.on_upstream_failure(failure);
    }
    Exchange& exchange;
  };

  void admit();
  void follow(const admission::Step& step);
  void gather_body(std::size_t limit);
  void hold(SteadyTime until);
  void on_answered() override { loop().defer(wake_); }
  void stop_holding();
  void forward();

  void on_request_data(std::string_view data);
  void on_request_end(const http::Fields& trailers);
  void on_upstream_drained();
  void on_client_failure(const http::Failure& failure);
  void reject(const ErrorReply& error);
  void on_client_half_close();
  void part_with_client();
  void cancel();

  void on_response_head(http::ResponseHead& head);
  void on_response_data(std::string_view data);
  void on_response_end(const http::Fields& trailers);
  void on_client_drained();
  void on_upstream_failure(const http::Failure& failure);

  // In exchange_bounds.cpp.
  upstream::ConnectionShares::Requester requester() const;
  bool take_client_connection();
  void estimate_memory();
  void find_room_for_body();
  void stop_waiting_for_memory();
  http::ReadAhead wants_read_ahead(std::size_t held) const;
  void list_memory_use(std::vector<net::MemoryUse>& uses) override;
  void shed_memory(std::int32_t stream) override;

  void note_progress();
  void on_deadline();
  void send_reply();
  void cut_response_short(unsigned status);

  const admission::Route& route() const { return *context_.match.route; }
  upstream::Group& group() const { return *config_->groups[route().action.upstream]; }
  telemetry::Recorder& recorder() const { return *config_->recorder; }
  admission::Limiter& limiter() const { return proxy_.limiter_; }
  Instant now() const { return loop().now(); }

  Proxy& proxy_;
  ClientSide client_side_{*this};
  UpstreamSide upstream_side_{*this};

  boost::intrusive_ptr<const WorkerConfig> config_;
  // Null once the client has gone, if the response is still being read for its cost.
  http::ClientStream* client_ = nullptr;
  http::Peer peer_;
  http::RequestHead request_;
  admission::RequestContext context_;
  upstream::Call call_;
  telemetry::RequestRecord record_;

  net::Deadline deadline_;
  std::optional<net::Timer> hold_timer_;
  net::Task wake_ = net::Task::of<&Exchange::wake>(this);
  std::uint64_t ticket_ = 0;
  Phase phase_ = Phase::deciding;
  std::uint64_t body_size_ = 0;
  std::uint64_t body_allowance_ = 0;
  // While a body that is being gathered is paused for lack of memory.
  std::optional<SteadyTime> paused_since_;
  // When the upstream was last given any of the request.
  SteadyTime last_sent_;
  upstream::ConnectionShares::Share client_connection_;
  MemoryEstimate memory_{sizeof(Exchange)};
  bool has_room_for_body_ = false;
  bool request_ended_ = false;
  bool upstream_wants_body_ = false;
  bool ends_with_grpc_status_ = false;
};

}  // namespace penstock::proxy
