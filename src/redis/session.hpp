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

// Why a server cannot be used.
struct Trouble {
  std::string reason;
  // It answers, and rejects these settings: waiting is no cure.
  bool is_rejection = false;
};

using Command = std::span<const std::string_view>;

// A connection to one server, logged in, with its commands pipelined. After trouble it can be
// opened again. It must not be destroyed from within a call that it makes.
class Session final : upstream::Addresses::Owner,
                      upstream::Connector::Owner,
                      net::Connection::Handler {
 public:
  class Owner {
   public:
    virtual void on_open() = 0;
    // The session has closed. The commands under way hear of it next.
    virtual void on_trouble(const Trouble& trouble) = 0;

   protected:
    ~Owner() = default;
  };

  // With null if no reply will come, and then the command may or may not have run.
  using OnReply = std::function<void(const redisReply*)>;
  // Asked just before a command is given up for lack of an answer.
  using OnOverdue = std::function<OnLateReply()>;

  Session(net::Loop& loop, const RedisSettings& store, Node node, Owner& owner);
  ~Session();

  const upstream::ServerAddress& server() const { return node_.server; }
  bool is_closed() const { return state_ == State::closed; }
  bool is_idle() const { return awaited_.empty(); }
  // The time allowed for steps that no request waits on.
  Duration setup_timeout() const;

  void open();
  // Only while open. It is trouble if the reply is next and the server is silent for `patience`.
  void send(Command command, Duration timeout, OnReply on_reply, OnOverdue on_overdue = {});
  void fail(std::string_view reason, bool is_rejection = false);
  // For an error reply that leaves the server of no use.
  void fail_on(const redisReply& error);

 private:
  enum class State { closed, dialling, open };

  struct Awaited {
    OnReply on_reply;
    OnOverdue on_overdue;
    Duration timeout;
    // Counted from when the command left, which a busy loop may have put off, or from the reply
    // before it if that came later.
    SteadyTime due = SteadyTime::max();
  };

  void log_in();
  void note_sent();
  void watch();
  void on_timer();
  void time_out();

  void on_addresses_known() override;
  void on_addresses_changed() override;
  bool has_connections() const override { return state_ == State::open; }

  void prepare(net::Connection& connection) override;
  void on_address_failed(const net::Endpoint& endpoint) override;
  void on_connected(std::unique_ptr<net::Connection> connection) override;
  void on_connect_failed(const http::Failure& failure) override;

  std::size_t on_input(std::string_view bytes) override;
  void on_input_end() override { fail("it closed the connection"); }
  void on_closed(std::string_view reason) override { fail(reason); }

  net::Loop& loop_;
  const RedisSettings& store_;
  const Node node_;
  Session::Owner& owner_;
  upstream::Addresses addresses_;

  State state_ = State::closed;
  upstream::Connector* connector_ = nullptr;
  std::unique_ptr<net::Connection> connection_;
  Parser parser_;

  std::deque<Awaited> awaited_;
  net::Task note_sent_ = net::Task::of<&Session::note_sent>(this);
  net::Timer timer_;
  SteadyTime timer_due_ = SteadyTime::max();
  bool has_given_grace_ = false;
};

}  // namespace penstock::redis
