#pragma once

#include <string>
#include <vector>

#include "redis/redis_connection.hpp"

// What the user of a RedisClient implements.
namespace penstock::redis {

enum class CallError {
  not_run,
  // It may have run, so it must not be sent again.
  unanswered,
  // Not run, because its slot is being migrated. Calls with one key each would work.
  slot_migrating,
};

// One EVALSHA. It must stay in place until it gets its reply or its failure, which happens once.
class ScriptCall {
 public:
  // Appends the arguments that follow the script's SHA-1.
  virtual void add_arguments(std::vector<std::string_view>& command) = 0;
  // Returns false if the reply is malformed; the call then fails.
  virtual bool on_reply(std::string_view reply) = 0;
  virtual void on_failure(CallError error) = 0;
  // Comes before the failure of a call whose reply may yet arrive. The result outlives the call.
  virtual OnLateReply on_timeout() { return {}; }

  unsigned slot = 0;
  unsigned retries = 0;
  // It has been redirected to a node that is importing its slot.
  bool needs_asking = false;

 protected:
  ~ScriptCall() = default;
};

// Supplies a RedisClient with its script, its probe and a setup step, and is told of its health.
class ClientHooks {
 public:
  virtual std::string_view script() const = 0;
  virtual std::string_view script_sha() const = 0;

  // The probe is a call that writes one key. Each primary gets the lowest-numbered key it serves.
  virtual std::string probe_key(unsigned number) const = 0;
  virtual void add_probe_arguments(std::string_view key,
                                   std::vector<std::string_view>& command) = 0;
  virtual void on_probe_reply(std::string_view reply) = 0;

  // The client is not up until setup is done. run_setup() is called when a primary becomes ready or
  // fails, at each health check, and at each tick until then.
  virtual bool is_setup_done() const = 0;
  virtual void run_setup() = 0;

  virtual void on_up(bool was_down) = 0;
  // Repeated for as long as it is down.
  virtual void on_down(const RedisError& error, bool was_down) = 0;
  // A few times a second.
  virtual void on_tick() = 0;
  virtual void on_call_failed() = 0;
  // A primary evicts keys when it is full.
  virtual void on_eviction_policy(std::string_view policy) = 0;

 protected:
  ~ClientHooks() = default;
};

}  // namespace penstock::redis
