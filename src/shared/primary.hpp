#pragma once

#include <optional>
#include <string>
#include <vector>

#include "redis/session.hpp"
#include "shared/status.hpp"

namespace penstock::shared {

// One run of the script. It stays in place until it is told how it went, which happens once.
class Call {
 public:
  enum class Failure {
    not_run,
    // It may have counted, so it must not be sent again.
    unanswered,
    // Not run, as its slot is on the move. Calls with one key each would work.
    keys_apart,
  };

  // Adds what follows the script's name.
  virtual void add_arguments(std::vector<std::string_view>& command) = 0;
  // Returns false if the reply makes no sense.
  virtual bool on_reply(std::string_view reply) = 0;
  virtual void on_failure(Failure failure) = 0;
  // Comes before the failure of a call whose reply may yet arrive. The result outlasts the call.
  virtual redis::OnLateReply on_overdue() { return {}; }

  unsigned slot = 0;
  unsigned detours = 0;
  // It has been sent on to a node that is importing its slot.
  bool is_asking = false;

 protected:
  ~Call() = default;
};

// A primary that runs the script. Once it has failed, no call waits on it until it has passed a
// probe again.
class Primary final : redis::Session::Owner {
 public:
  class Owner {
   public:
    virtual void on_server_changed() = 0;
    // Empty until it is known.
    virtual std::string_view secret() const = 0;
    virtual void on_secret_copy(std::string_view copy) = 0;
    // For a MOVED or ASK reply.
    virtual void redirect(Call& call, Primary& from, std::string_view reply) = 0;

   protected:
    ~Owner() = default;
  };

  Primary(net::Loop& loop, Status& status, redis::Node node, Owner& owner);

  const upstream::ServerAddress& address() const { return session_.server(); }
  bool is_ready() const { return is_ready_; }
  bool is_idle() const { return session_.is_idle() && early_calls_.empty(); }
  const std::optional<redis::Trouble>& trouble() const { return trouble_; }

  void send(Call& call);
  void reconnect_if_closed();
  // Finds out whether it takes writes in time, before a request has to. What it writes is its copy
  // of the secret, or it reads that if the secret is not known.
  void probe();

  // The name of its copy of the secret.
  std::string copy_name;

 private:
  void on_open() override;
  void on_trouble(const redis::Trouble& trouble) override;
  void load_script(Duration timeout, bool then_probe);
  void send_probe();
  void become_ready();
  void on_reply(Call& call, const redisReply* reply);
  void on_error(Call& call, const redisReply& reply);
  void fail(Call& call, Call::Failure failure);
  bool is_redirection(std::string_view error) const;

  net::Loop& loop_;
  Status& status_;
  Primary::Owner& owner_;
  redis::Session session_;
  bool is_ready_ = false;
  std::optional<redis::Trouble> trouble_;
  // A server that passes probes and fails calls is not connected to over and over.
  SteadyTime next_prompt_retry_;
  SteadyTime rests_until_;
  // Those that came while the first connection was being made.
  std::vector<Call*> early_calls_;
  net::Timer early_timer_;
  net::Task reconnect_ = net::Task::of<&Primary::reconnect_if_closed>(this);
  std::vector<std::string_view> command_;
};

}  // namespace penstock::shared
