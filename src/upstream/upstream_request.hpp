#pragma once

#include "base/buffer.hpp"
#include "http/stream.hpp"
#include "upstream/load_balancer.hpp"

namespace penstock::upstream {

// One request to an upstream, as a stream that is usable before there is a connection. It buffers
// the body until then, and retries when that is safe. Reusable after release().
class UpstreamRequest final : public http::Stream, Pool::Waiter, http::ResponseListener {
 public:
  // A longer body is not kept, so its request is never sent twice.
  static constexpr std::size_t max_replay_size = 256 * 1024;

  UpstreamRequest(net::Loop& loop, http::ResponseListener& listener);

  // The balancer and the head must last until release(). The body may begin before this.
  void start(LoadBalancer& balancer, http::RequestHead& head, Duration connect_timeout,
             const ConnectionBudget::Requester& requester);
  // The body so far, before start().
  std::string_view buffered_body() const { return body_.view(); }
  void reserve_body(std::size_t size) { body_.reserve(size); }
  std::size_t fixed_memory() const { return stream_ != nullptr ? stream_->fixed_memory() : 0; }
  std::size_t buffered_memory() const;
  // The server that was tried last; null if none could be.
  const ServerAddress* server() const { return backend_ != nullptr ? &backend_->server : nullptr; }
  // The server has not answered in time.
  void record_timeout();
  // Call it before the final head. From now on the request is not retried, and a failure does
  // not count against the server.
  http::Cancellation cancel();
  bool is_multiplexed() const { return state_.is_multiplexed; }

  void send_data(std::string_view data) override;
  void send_end(const http::Fields& trailers) override;
  bool congested() const override;
  void pause(http::PauseReason reason) override { stream_->pause(reason); }
  void resume(http::PauseReason reason) override;
  void release() override;

 private:
  void on_session(http::UpstreamSession& session) override;
  void on_no_session(const http::Failure& failure) override;

  void on_head(http::ResponseHead& head) override;
  void on_data(std::string_view data) override { listener_.on_data(data); }
  void on_end(const http::Fields& trailers) override { listener_.on_end(trailers); }
  void on_drained() override { listener_.on_drained(); }
  void on_failure(const http::Failure& failure) override;

  bool try_backend(const ServerSet& excluded);
  Pool::Use pool_use() const;
  std::size_t replay_limit() const;
  void send_request(http::UpstreamSession& session);
  void release_backend();
  void report_no_server();
  void drop_buffered_body();
  bool may_retry_after(const http::Failure& failure);

  net::Loop& loop_;
  http::ResponseListener& listener_;
  net::Task report_no_server_ = net::Task::of<&UpstreamRequest::report_no_server>(this);

  LoadBalancer* balancer_ = nullptr;
  http::RequestHead* head_ = nullptr;
  LoadBalancer::Backend* backend_ = nullptr;
  // Set while the request counts towards the backend's load.
  Pool* pool_ = nullptr;
  http::UpstreamStream* stream_ = nullptr;

  ConnectionBudget::Requester requester_;
  ConnectionBudget::Permit permit_;
  Buffer body_;
  http::Head trailers_;

  // Reset by release().
  struct State {
    ServerSet failed_servers;
    bool is_over_budget = false;
    unsigned retries = 0;
    unsigned interim_heads = 0;
    bool may_have_been_processed = false;
    bool has_whole_body = true;
    bool body_ended = false;
    bool on_new_connection = false;
    bool client_gave_host = true;
    bool uses_connection_auth = false;
    bool is_multiplexed = false;
    bool is_cancelled = false;
  } state_;
};

}  // namespace penstock::upstream
