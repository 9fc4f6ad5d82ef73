#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "admin/admin_server.hpp"
#include "handover/predecessor.hpp"
#include "handover/successor.hpp"
#include "server/heap_trimmer.hpp"
#include "server/key_fetcher.hpp"
#include "server/listeners.hpp"
#include "server/maintenance.hpp"
#include "server/worker.hpp"
#include "shared/shared_store.hpp"
#include "upstream/health_check.hpp"

namespace penstock::server {

// A running gateway: its listeners, workers and counters. It is controlled from `loop`, which also
// runs the health checks and serves no request.
class Gateway final : handover::Successor::Owner {
 public:
  // Starts serving: at once, or when each `jwks_url` has answered and the predecessor, if there is
  // one, has handed over. Throws std::runtime_error with a line for the user.
  Gateway(net::Loop& loop, const config::Config& config, admin::AdminServer::Reload reload,
          std::unique_ptr<handover::Predecessor> predecessor);
  ~Gateway();

  // Where this machine reaches the first listener, as "http://127.0.0.1:8080".
  std::string url() const;
  // Null if the config has none.
  admin::AdminServer* admin() { return admin_.get(); }

  // New requests get the new config; those under way finish with the old one. Calls back when
  // every worker has it. Throws like the constructor, and then nothing has changed.
  void apply(config::Config config, std::function<void()> on_applied);

  // For when the file has been rotated.
  void reopen_access_log();

  // Stops listening after `shutdown_delay`, and ends the loop when all is answered or `drain` is
  // up.
  void stop();
  // Cuts off the requests under way, an older process's too, and ends when their costs are counted.
  void stop_without_waiting();

  // Hands over to a new process, and then ends the loop like stop(). If that fails, it keeps
  // serving.
  void upgrade(const handover::CommandLine& command);
  // No config may be applied while it is upgrading, which stays true once it is replaced.
  bool is_upgrading() const { return successor_ != nullptr; }
  bool is_replaced() const { return stage_ == Stage::replaced; }

 private:
  enum class Stage { fetching_keys, taking_over, serving, replaced };
  // Runs on a worker's loop, and calls `done` when it has finished.
  using WorkerStep = std::function<void(Worker&, std::function<void()> done)>;

  void open_admin(net::Socket listener, admin::AdminServer::Reload reload);
  void activate(const config::Config& config);
  proxy::ConnectionCapacity capacity_of_worker() const;
  void update_health_checks();
  void report_what_needs_restart(const config::Settings& settings) const;
  std::unique_ptr<handover::SwitchableStore> open_store(net::Loop& loop, shared::StoreUser user);
  void start();
  void start_serving();
  void free_old_policies();

  // In gateway_shutdown.cpp.
  void take_over();
  void on_predecessor_gone();
  void on_upgrade_failed(const std::string& reason) override;
  void on_taken_over(pid_t id) override;
  void on_successor_stopping() override { stop(); }
  void on_successor_aborting_requests() override { stop_without_waiting(); }
  void stop_serving();
  void drain(net::Drain reason);
  void close_listeners(const WorkerStep& step, const std::function<void()>& then);
  // The process does not end until this has been called, from any thread.
  std::function<void()> delay_exit();
  void on_workers_drained();
  void exit_if_drained();
  void on_drain_timeout();
  void cut_off_requests();

  // Runs `then` here when every worker has finished the step.
  void on_every_worker(const WorkerStep& step, std::function<void()> then);

  net::Loop& loop_;
  // As at the start, since a reload cannot change these.
  const config::Settings initial_settings_;
  const std::size_t worker_count_;
  const std::size_t descriptors_;
  const std::size_t max_connections_;
  net::MemoryBudget memory_;
  HeapTrimmer heap_{loop_, memory_};
  // In the order of its listeners.
  std::vector<net::Endpoint> endpoints_;
  telemetry::AccessLog access_log_;
  std::optional<std::string> access_log_path_;
  Maintenance maintenance_;
  std::unique_ptr<shared::StoreStatus> store_;
  handover::ListenSockets listen_sockets_;
  handover::StoreSwitch stores_;

  std::shared_ptr<const ActiveConfig> config_;
  // Kept until no request uses them, so that the cost of freeing one falls on no worker.
  std::vector<std::shared_ptr<const admission::Policy>> old_policies_;
  net::Deadline cleanup_;

  upstream::PoolContext pool_context_{loop_};
  std::list<upstream::HealthCheck> health_checks_;
  KeyFetchers key_fetchers_{pool_context_};

  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<Listeners> listeners_;
  std::unique_ptr<admin::AdminServer> admin_;
  std::unique_ptr<handover::Predecessor> predecessor_;
  // The loop owns it.
  handover::Successor* successor_ = nullptr;

  Stage stage_ = Stage::fetching_keys;
  bool are_workers_drained_ = false;
  // What else has to end before this process does.
  int others_draining_ = 0;
  bool has_cut_off_requests_ = false;
  bool has_awaited_state_file_ = false;
  bool is_stopping_ = false;
  bool skips_waiting_ = false;
  net::Deadline shutdown_delay_;
  net::Deadline drain_deadline_;
};

}  // namespace penstock::server
