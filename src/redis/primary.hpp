#pragma once

#include <optional>
#include <string>
#include <vector>

#include "redis/script_call.hpp"

namespace penstock::redis {

// A primary that runs the script. Once it has failed, no call waits on it until it has passed a
// probe again.
class Primary final : RedisConnection::Owner {
 public:
  class Owner {
   public:
    // It has become ready, or failed.
    virtual void on_primary_changed() = 0;
    // For a MOVED or ASK reply.
    virtual void redirect(ScriptCall& call, Primary& from, std::string_view reply) = 0;

   protected:
    ~Owner() = default;
  };

  Primary(net::Loop& loop, const RedisSettings& settings, Node node, ClientHooks& hooks,
          Owner& owner);

  const upstream::ServerAddress& address() const { return connection_.server(); }
  bool is_ready() const { return is_ready_; }
  bool is_idle() const { return connection_.is_idle() && queued_calls_.empty(); }
  const std::optional<RedisError>& error() const { return error_; }

  void send(ScriptCall& call);
  void reconnect_if_closed();
  // Checks that it accepts writes in time, before a call has to find out.
  void probe() {
    if (is_ready_) send_probe();
  }

  std::string probe_key;

 private:
  void on_open() override;
  void on_error(const RedisError& error) override;
  void load_script(Duration timeout, bool then_probe);
  void send_probe();
  void become_ready();
  void on_reply(ScriptCall& call, const redisReply* reply);
  void on_error_reply(ScriptCall& call, const redisReply& reply);
  void fail(ScriptCall& call, CallError error);
  bool is_redirection(std::string_view error) const;

  net::Loop& loop_;
  const RedisSettings& settings_;
  ClientHooks& hooks_;
  Primary::Owner& owner_;
  RedisConnection connection_;
  bool is_ready_ = false;
  std::optional<RedisError> error_;
  // A server that passes probes and fails calls is not reconnected to in a tight loop.
  SteadyTime next_quick_reconnect_;
  SteadyTime reconnect_at_;
  // Calls that came while the first connection was being made.
  std::vector<ScriptCall*> queued_calls_;
  net::Timer queue_timer_;
  net::Task reconnect_ = net::Task::of<&Primary::reconnect_if_closed>(this);
  std::vector<std::string_view> command_;
};

}  // namespace penstock::redis
