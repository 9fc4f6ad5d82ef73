#pragma once

#include <functional>
#include <memory>

#include "handover/listen_sockets.hpp"
#include "handover/process.hpp"
#include "handover/switchable_store.hpp"

namespace penstock::handover {

// In the old process, on its main loop: starts the new one and hands everything to it. No limit may
// be added from then on, unless it fails.
class Successor final : public net::LoopOwned, Channel::Owner {
 public:
  class Owner {
   public:
    // Everything is as it was before, and the Successor is about to be destroyed.
    virtual void on_upgrade_failed(const std::string& reason) = 0;
    // The new process accepts connections, and has the counters.
    virtual void on_taken_over(pid_t id) = 0;
    // After that: it has been asked to stop.
    virtual void on_successor_stopping() = 0;
    // It has stopped waiting for requests to finish, and only waits for their costs.
    virtual void on_successor_aborting_requests() = 0;

   protected:
    ~Owner() = default;
  };

  struct Parts {
    const ListenSockets& listeners;
    const limit::Registry& registry;
    const StoreSwitch& stores;
    // Empty unless this process has a state file.
    std::string state_dir;
    bool has_store;
  };

  // Throws std::runtime_error if the program cannot be started.
  static Successor* start(net::Loop& loop, const CommandLine& command, const Parts& parts,
                          Owner& owner);

  // Before it has taken over.
  void cancel(const std::string& reason) { fail(reason, false); }
  // `is_whole`: the file has every count that was handed over.
  void send_state_file_closed(bool is_whole);
  // Calls back when all that this process had to tell it has been sent.
  void close(std::function<void()> then);

 private:
  enum class Stage { starting, copying, catching_up, switching, switched, taken_over, ended };

  Successor(net::Loop& loop, const Parts& parts, Owner& owner, NewProcess process,
            net::Socket channel);

  void on_message(std::string_view type, const Message& message, std::string_view bytes) override;
  void on_drained() override { loop().defer_to_next_turn(copy_some_); }
  void on_disconnected(std::string_view error) override;

  void copy_some();
  void send_records(std::size_t limit, const std::vector<limit::Records>& all);
  void send_changes();
  void catch_up();
  template <class... Arguments>
  auto on_main_loop(void (Successor::*step)(Arguments...));
  void switch_stores();
  void send_last_changes();
  void finish_switching();
  void forward(Message message);
  void set_exporting(bool is_exporting) const;
  void fail(const std::string& reason, bool has_ended);

  const StoreSwitch& stores_;
  Owner& owner_;
  const std::shared_ptr<const LimitCodec> codec_;
  NewProcess process_;
  Channel channel_;
  net::Deadline deadline_;
  Stage stage_ = Stage::starting;
  // Other threads hold this weakly, so that what they post after a failure is dropped.
  std::shared_ptr<Successor*> self_ = std::make_shared<Successor*>(this);

  // Counted over all limits.
  std::size_t next_part_ = 0;
  net::Task copy_some_ = net::Task::of<&Successor::copy_some>(this);
  unsigned rounds_ = 0;
  SteadyTime round_start_;
  // What the stores sent before the new process was told to serve.
  std::vector<Message> queued_;
  std::function<void()> on_closed_;
};

}  // namespace penstock::handover
