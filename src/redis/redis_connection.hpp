#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "redis/late_reply_reader.hpp"
#include "redis/settings.hpp"
#include "upstream/addresses.hpp"
#include "upstream/connector.hpp"

namespace penstock::redis {

using CommandArgs = std::span<const std::string_view>;

// A connection to one server, logged in, with its commands pipelined. After an error it can be
// opened again. It must not be destroyed from within one of its callbacks.
class RedisConnection final : upstream::Addresses::Owner,
                              upstream::Connector::Owner,
                              net::Connection::Handler {
 public:
  class Owner {
   public:
    virtual void on_open() = 0;
    // The connection has closed. The pending commands fail next.
    virtual void on_error(const RedisError& error) = 0;

   protected:
    ~Owner() = default;
  };

  // Gets null if no reply will come. In that case the command may or may not have run.
  using OnReply = std::function<void(const redisReply*)>;
  // Called just before a command fails by timing out.
  using OnTimeout = std::function<OnLateReply()>;

  RedisConnection(net::Loop& loop, const RedisSettings& settings, Node node, Owner& owner)
      : loop_(loop), settings_(settings), node_(std::move(node)), owner_(owner) {}
  ~RedisConnection();

  const upstream::ServerAddress& server() const { return node_.server; }
  bool is_closed() const { return state_ == State::closed; }
  bool is_idle() const { return pending_.empty(); }
  // The time allowed for steps that no request waits on.
  Duration setup_timeout() const {
    return std::max<Duration>(settings_.timeout, std::chrono::seconds(1));
  }

  void open();
  // Only while open. The connection fails if this reply is next and takes longer than `timeout`.
  void send(CommandArgs command, Duration timeout, OnReply on_reply, OnTimeout on_timeout = {});
  void fail(std::string_view reason, bool is_config_error = false);
  // For an error reply that makes the server unusable.
  void fail_with_reply(const redisReply& error);

 private:
  enum class State { closed, connecting, open };

  struct PendingReply {
    OnReply on_reply;
    OnTimeout on_timeout;
    Duration timeout;
    // Counted from when the command was written, which a busy loop may delay, or from the previous
    // reply if that came later.
    SteadyTime due = SteadyTime::max();
  };

  void log_in();
  void start_timeouts();
  void arm_timer();
  void on_timer();
  void time_out();

  void on_resolved() override;
  void on_addresses_changed() override;
  bool has_connections() const override { return state_ == State::open; }

  void prepare(net::Connection& connection) override;
  void on_address_failed(const net::Endpoint& endpoint) override {
    addresses_.record_failure(endpoint);
  }
  void on_connected(std::unique_ptr<net::Connection> connection) override;
  void on_connect_failed(const http::Failure& failure) override;

  std::size_t on_input(std::string_view bytes) override;
  void on_input_end() override { fail("it closed the connection"); }
  void on_closed(std::string_view reason) override { fail(reason); }

  net::Loop& loop_;
  const RedisSettings& settings_;
  const Node node_;
  RedisConnection::Owner& owner_;
  upstream::Addresses addresses_{loop_, node_.server, *this};

  State state_ = State::closed;
  upstream::Connector* connector_ = nullptr;
  std::unique_ptr<net::Connection> connection_;
  ReplyParser parser_;

  std::deque<PendingReply> pending_;
  net::Task start_timeouts_ = net::Task::of<&RedisConnection::start_timeouts>(this);
  net::Timer timer_{loop_, [this] { on_timer(); }};
  bool has_extended_timeout_ = false;
};

}  // namespace penstock::redis
