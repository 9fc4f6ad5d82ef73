#pragma once

#include <memory>
#include <string>
#include <thread>

#include "net/client_session.hpp"
#include "net/memory_guard.hpp"
#include "net/poller.hpp"
#include "proxy/handshake.hpp"
#include "proxy/proxy.hpp"
#include "server/active_config.hpp"

namespace penstock::server {

struct AcceptedClient {
  // Its index among the config's listeners.
  std::size_t listener;
  net::NewClient client;
};

// One thread and its event loop, serving its own share of the connections.
class Worker {
 public:
  // What all workers share for as long as they run.
  struct SharedState {
    std::string pseudonym;
    telemetry::AccessLog& access_log;
    std::function<std::unique_ptr<limit::Store>(net::Loop&)> open_store;
    net::MemoryBudget& memory;
    proxy::ConnectionCapacity capacity;
    // Connections beyond `max_connections`: those waiting for an eviction, and those being refused.
    net::ConnectionCount unplaced;
    net::ConnectionCount refused;
  };

  Worker(std::size_t number, const SharedState& shared_state,
         std::shared_ptr<const ActiveConfig> config);
  ~Worker() { stop(); }

  void start();
  // Returns when the thread has ended.
  void stop();
  // After stop(): cuts off whatever was still being served.
  void abandon_requests() { proxy_.abandon_requests(); }

  net::Loop& loop() { return loop_; }
  // Safe from any thread.
  net::ConnectionCount& connections() { return client_connections_.connections(); }

  // The rest is for the worker's own thread.

  void configure(std::shared_ptr<const ActiveConfig> config);
  void serve(AcceptedClient accepted);
  void refuse(AcceptedClient accepted);
  SteadyTime idle_since() const { return client_connections_.idle_since(); }
  net::ConnectionCount::Ticket evict_idle() { return client_connections_.evict_idle(); }
  // Makes room for `peer` by closing a connection of the caller that has most of this worker's.
  net::ConnectionCount::Ticket evict_busy(const IpAddress& peer);
  void close_idle_connections() { proxy_.pool_context().close_idle_connections(); }
  // Calls back once everything under way has been answered. A later call replaces this one.
  void drain(net::Drain reason, net::Callback on_drained);
  void stop_admitting(const std::function<void()>& done);
  // Ends the requests under way, and calls back once the store has been told of that.
  void cut_off(net::Callback on_settled);

 private:
  bool trusts_proxy_header_from(const IpAddress& peer);
  bool is_drained();

  std::size_t number_;
  net::ConnectionCount unplaced_;
  net::Loop loop_;
  net::ClientConnections client_connections_{loop_};
  telemetry::LineWriter log_lines_;
  proxy::Proxy proxy_;
  proxy::HandshakeContext handshake_context_;
  net::MemoryGuard memory_guard_;
  std::shared_ptr<const ActiveConfig> config_;
  std::optional<net::Poller> drained_;
  std::thread thread_;
};

}  // namespace penstock::server
