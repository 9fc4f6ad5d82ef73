#pragma once

#include <functional>
#include <string>

#include "upstream/pool.hpp"

namespace penstock::upstream {

// A request of the gateway's own, such as a health check. It can be repeated. Each run uses a new
// connection, since a server that no longer accepts any is not healthy.
class Fetch final : Pool::Waiter, http::ResponseListener {
 public:
  static constexpr std::size_t max_body_size = 1024 * 1024;

  struct Result {
    // Empty for a 2xx or 3xx.
    std::string error;
    std::string body;
    // 0 if no complete response arrived.
    unsigned status = 0;
  };

  // The settings must outlive it, and `on_result` must not destroy it.
  Fetch(PoolContext& pool_context, const UpstreamSettings& upstream, const ServerAddress& server,
        std::string_view target, std::function<void(const Result&)> on_result)
      : pool_(pool_context, upstream, server, Pool::Use::any),
        on_result_(std::move(on_result)),
        deadline_(pool_context.loop, [this] { finish("it did not answer in time"); }) {
    request_.method = "GET";
    request_.target = request_.arena.copy(target);
    request_.fields.add("Host", upstream.host.empty() ? server.authority : upstream.host);
    request_.fields.add("User-Agent", "penstock");
    needs_new_connection = true;
  }

  ~Fetch() { release(); }

  http::RequestHead& request() { return request_; }
  // Those of the last response, valid until the next start().
  const http::Fields& reply_fields() const { return reply_.fields; }

  // Does nothing while one is in progress.
  void start(Duration timeout) {
    if (is_linked() || stream_ != nullptr) return;
    reply_.clear();
    connect_timeout = timeout;
    deadline_.set(timeout);
    pool_.wait(*this);
  }

 private:
  void finish(std::string error, unsigned status = 0) {
    release();
    deadline_.clear();
    pool_.close_idle_sessions();
    on_result_({std::move(error), std::exchange(body_, {}), status});
  }

  void release() {
    if (is_linked()) pool_.stop_waiting(*this);
    if (stream_ != nullptr) std::exchange(stream_, nullptr)->release();
  }

  void on_session(http::UpstreamSession& session) override {
    stream_ = &session.open(*this);
    stream_->send_head(request_);
    stream_->send_end({});
  }

  void on_no_session(const http::Failure& failure) override { finish(failure.reason); }

  void on_head(http::ResponseHead& head) override {
    if (head.is_interim()) return;
    reply_.status = head.status;
    reply_.copy_fields(head.fields);
  }

  void on_data(std::string_view data) override {
    if (body_.size() + data.size() > max_body_size) return finish("its answer is over 1 MiB");
    body_ += data;
  }

  void on_end(const http::Fields& /*trailers*/) override {
    const unsigned status = reply_.status;
    finish(status < 400 ? "" : "it answered " + std::to_string(status), status);
  }

  void on_drained() override {}
  void on_failure(const http::Failure& failure) override { finish(failure.reason); }

  Pool pool_;
  std::function<void(const Result&)> on_result_;
  net::Deadline deadline_;
  http::RequestHead request_;
  http::UpstreamStream* stream_ = nullptr;
  http::ResponseHead reply_;
  std::string body_;
};

}  // namespace penstock::upstream
