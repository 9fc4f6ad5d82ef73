#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "admin/server.hpp"
#include "app/bookkeeper.hpp"
#include "app/front_door.hpp"
#include "app/heap.hpp"
#include "app/key_fetcher.hpp"
#include "app/worker.hpp"
#include "upstream/health_check.hpp"

namespace penstock::app {

// A running gateway: its listeners, workers and counters. It is controlled from `loop`, which also
// runs the health checks and serves no request.
class Gateway {
 public:
  // Starts serving: at once, or when each `jwks_url` has answered. Throws std::runtime_error with a
  // line for the user.
  Gateway(net::Loop& loop, const std::shared_ptr<policy::Snapshot>& snapshot,
          admin::Server::Reload reload);
  ~Gateway();

  // Where this machine reaches the first listener, as "http://127.0.0.1:8080".
  std::string url() const;
  // Null if the config has none.
  admin::Server* admin() { return admin_.get(); }

  // New requests get the new config; those under way finish with the old one. Calls back when
  // every worker has it. Throws like the constructor, and then nothing has changed.
  void apply(const std::shared_ptr<policy::Snapshot>& snapshot, std::function<void()> on_applied);

  // For when the file has been rotated.
  void reopen_access_log();

  // Stops listening after `shutdown_delay`, and ends the loop when all is answered or `drain` is
  // up.
  void stop();

 private:
  std::vector<net::Socket> open_listeners();
  void open_admin(net::Socket listener, admin::Server::Reload reload);
  void make_edition(const std::shared_ptr<policy::Snapshot>& snapshot);
  proxy::Capacity capacity_of_worker() const;
  void follow_targets();
  void report_what_needs_restart(const policy::Settings& settings) const;
  void start_workers();
  void free_old_snapshots();
  void drain();
  // Runs `work` on every worker, and `then` here when each has called the function it is given.
  void on_every_worker(const std::function<void(Worker&, std::function<void()>)>& work,
                       std::function<void()> then);

  net::Loop& loop_;
  // As at the start, since a reload cannot change these.
  const policy::Settings first_settings_;
  const std::size_t worker_count_;
  const std::size_t descriptors_;
  const std::size_t max_connections_;
  net::MemoryBudget memory_;
  HeapTrimmer heap_{loop_, memory_};
  // In the order of its listeners.
  std::vector<net::Endpoint> endpoints_;
  telemetry::AccessLog access_log_;
  std::optional<std::string> access_log_path_;
  Bookkeeper bookkeeper_;
  std::unique_ptr<redis::Status> store_;

  std::shared_ptr<const Edition> edition_;
  // Kept until no request uses them, so that the cost of freeing one falls on no worker.
  std::vector<std::shared_ptr<const policy::Snapshot>> old_snapshots_;
  net::Deadline tidying_;

  upstream::Commons commons_{loop_};
  std::list<upstream::HealthCheck> health_checks_;
  KeyFetchers key_fetchers_{commons_};

  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<FrontDoor> front_door_;
  std::unique_ptr<admin::Server> admin_;
  bool has_started_ = false;
  bool is_stopping_ = false;
  net::Deadline delay_;
  net::Deadline drain_limit_;
};

}  // namespace penstock::app
