#pragma once

#include <optional>

#include "admission/limiter.hpp"
#include "net/events.hpp"
#include "proxy/errors.hpp"
#include "proxy/proxy.hpp"
#include "upstream/upstream_request.hpp"

namespace penstock::proxy {

// The one forwarding path: a request is admitted, forwarded and finished. Its two directions run
// on their own, each pausing its source while its sink is congested.
class Exchange final : public net::LoopOwned, public Link<Exchange>, limit::AnswerListener {
 public:
  explicit Exchange(Proxy& proxy);

  void begin(http::ClientStream& client, http::RequestHead& head);
  // The limit that the request waits for may have room now.
  void on_wake();
  bool is_waiting() const { return phase_ == Phase::waiting; }
  bool is_cancelled() const { return phase_ == Phase::cancelled; }
  const WorkerConfig& config() const { return *config_; }
  // Moves to the subset of its config or, if it is not decided yet, starts again under the new one.
  // Returns false if it can do neither just now.
  bool migrate_config(admission::PolicySubset& subset,
                      const boost::intrusive_ptr<WorkerConfig>& subset_config);
  // Runs exactly once per begin(), however the request went, and gives the exchange back for reuse.
  void finish();

 private:
  // In order. A request may skip any of them, and finish() leads back to `idle` from each.
  enum class Phase {
    idle,
    deciding,
    buffering_body,
    // For a limit to have room, or for the shared store to answer.
    waiting,
    awaiting_response,
    responding,
    responded,
    // The client has left, and its concurrency slot is kept while the upstream may be working.
    cancelled,
  };

  struct ClientSide final : http::StreamListener {
    explicit ClientSide(Exchange& owner) : exchange(owner) {}
    void on_data(std::string_view data) override { exchange.on_request_data(data); }
    void on_end(const http::Fields& trailers) override { exchange.on_request_end(trailers); }
    void on_half_close() override { exchange.on_client_half_close(); }
    http::ReadAhead wants_read_ahead(std::size_t buffered) const override {
      return exchange.wants_read_ahead(buffered);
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

  void check_limits();
  void take_step(const admission::Step& step);
  void buffer_body(std::size_t limit);
  void wait_for_limit(SteadyTime until);
  void on_answered() override { loop().defer(wake_); }
  void leave_wait();

  void forward();
  void on_request_data(std::string_view data);
  void on_upstream_drained();
  void on_request_end(const http::Fields& trailers);

  void on_response_head(http::ResponseHead& head);
  void on_response_data(std::string_view data);
  void on_client_drained();
  void on_response_end(const http::Fields& trailers);

  void on_client_failure(const http::Failure& failure);
  void on_client_half_close();
  void reject(const ErrorReply& error);
  void detach_client();
  void cancel();
  void on_upstream_failure(const http::Failure& failure);
  void abort_response(unsigned status);
  void reset_timeout();
  void on_timeout();
  void send_reply();

  // In exchange_bounds.cpp.
  upstream::ConnectionBudget::Requester requester() const;
  bool acquire_client_permit();
  void estimate_memory();
  void reserve_body_memory();
  void stop_waiting_for_memory();
  http::ReadAhead wants_read_ahead(std::size_t buffered) const;
  void list_memory_use(std::vector<net::MemoryUse>& uses) override;
  void shed_memory(std::int32_t stream) override;

  const admission::Route& route() const { return *context_.match.route; }
  upstream::LoadBalancer& balancer() const { return *config_->balancers[route().action.upstream]; }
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
  upstream::UpstreamRequest upstream_;
  telemetry::RequestRecord record_;

  net::Deadline deadline_;
  std::optional<net::Timer> wait_timer_;
  net::Task wake_ = net::Task::of<&Exchange::on_wake>(this);
  std::uint64_t waiter_id_ = 0;
  Phase phase_ = Phase::idle;
  std::uint64_t body_size_ = 0;
  std::uint64_t max_body_size_ = 0;
  // Set while the body is paused for lack of memory.
  std::optional<SteadyTime> awaits_memory_since_;
  // When the upstream was last given any of the request.
  SteadyTime last_sent_;
  upstream::ConnectionBudget::Permit client_permit_;
  MemoryEstimate memory_{sizeof(Exchange)};
  bool has_body_memory_ = false;
  bool request_ended_ = false;
  bool upstream_wants_body_ = false;
  bool ends_with_grpc_status_ = false;
};

}  // namespace penstock::proxy
