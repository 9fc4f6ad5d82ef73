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
        std::string_view target, std::function<void(const Result&)> on_result);
  ~Fetch() { release(); }

  http::RequestHead& request() { return request_; }
  // Those of the last response, valid until the next start().
  const http::Fields& reply_fields() const { return reply_.fields; }
  // Does nothing while one is in progress.
  void start(Duration timeout);

 private:
  void finish(std::string error, unsigned status = 0);
  void release();

  void on_session(http::UpstreamSession& session) override;
  void on_no_session(const http::Failure& failure) override { finish(failure.reason); }
  void on_head(http::ResponseHead& head) override;
  void on_data(std::string_view data) override;
  void on_end(const http::Fields& trailers) override;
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
