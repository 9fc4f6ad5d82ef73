#pragma once

#include "base/buffer.hpp"
#include "http/stream.hpp"
#include "upstream/group.hpp"

namespace penstock::upstream {

// One request to an upstream, as a stream that is there from the start: it holds the body until a
// server is connected, and sends the request again when that is safe. Reusable after release().
class Call final : public http::Stream, Pool::Waiter, http::ResponseListener {
 public:
  // A longer body is not kept, so its request is never sent twice.
  static constexpr std::size_t most_replayed = 256 * 1024;

  Call(net::Loop& loop, http::ResponseListener& listener);

  // The group and the head must last until release(). The body may begin before this.
  void start(Group& group, http::RequestHead& head, Duration connect_timeout,
             const ConnectionShares::Requester& requester);
  // The body so far, before start().
  std::string_view held_body() const { return body_.view(); }
  void reserve_body(std::size_t size) { body_.reserve(size); }
  std::size_t fixed_memory() const { return stream_ != nullptr ? stream_->fixed_memory() : 0; }
  std::size_t buffered_memory() const;
  // The server that was tried last; null if none could be.
  const ServerAddress* server() const { return member_ != nullptr ? &member_->server : nullptr; }
  // The server has not answered in time.
  void note_timeout();
  // Before the final head has come. From now on the request is not sent again, and a failure is not
  // held against the server.
  http::Cancellation cancel();
  bool is_multiplexed() const { return progress_.is_multiplexed; }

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

  bool try_server(const ServerSet& excluded);
  bool take_share();
  Pool::Use pool_use() const;
  std::size_t most_kept() const;
  void send_request(http::UpstreamSession& session);
  void leave_server();
  void report_no_server();
  void forget_body();
  bool may_repeat_after(const http::Failure& failure);

  net::Loop& loop_;
  http::ResponseListener& listener_;
  net::Task report_no_server_ = net::Task::of<&Call::report_no_server>(this);

  Group* group_ = nullptr;
  http::RequestHead* head_ = nullptr;
  Group::Member* member_ = nullptr;
  // Set while the request counts towards the member's load.
  Pool* pool_ = nullptr;
  http::UpstreamStream* stream_ = nullptr;

  ConnectionShares::Requester requester_;
  ConnectionShares::Share share_;
  Buffer body_;
  http::Head trailers_;

  struct Progress {
    ServerSet failed_servers;
    bool lacks_share = false;
    unsigned repeats = 0;
    unsigned interim_heads = 0;
    bool may_have_been_processed = false;
    bool has_whole_body = true;
    bool body_ended = false;
    bool on_new_connection = false;
    bool client_gave_host = true;
    bool logs_in = false;
    bool is_multiplexed = false;
    bool is_cancelled = false;
  } progress_;
};

}  // namespace penstock::upstream
