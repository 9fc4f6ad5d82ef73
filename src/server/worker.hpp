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

// One thread and its event loop, serving its own share of the connections.
class Worker {
 public:
  // What all workers share for as long as they run.
  struct Common {
    std::string pseudonym;
    telemetry::AccessLog& access_log;
    std::function<std::unique_ptr<limit::Store>(net::Loop&)> open_store;
    net::MemoryBudget& memory;
    proxy::Capacity capacity;
    // Connections beyond `max_connections`: those looking for a place, and those refused one.
    net::ConnectionCount unplaced;
    net::ConnectionCount refused;
  };

  Worker(std::size_t number, const Common& common, std::shared_ptr<const ActiveConfig> config);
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

  void adopt(std::shared_ptr<const ActiveConfig> config);
  void welcome(std::size_t entrance, net::NewClient client);
  void turn_away(std::size_t entrance, net::NewClient client);
  SteadyTime idle_since() const { return client_connections_.idle_since(); }
  net::ConnectionCount::Ticket evict_idle() { return client_connections_.evict_idle(); }
  // Takes a place for the newcomer from a caller that has most of this worker's connections.
  net::ConnectionCount::Ticket evict_busy(const IpAddress& newcomer);
  void close_spare_connections() { proxy_.close_spare_connections(); }
  // Calls back once everything under way has been answered. A later call replaces this one.
  void drain(net::Drain reason, std::function<void()> on_drained);
  void stop_admitting(const std::function<void()>& done);
  // Ends the requests under way, and calls back once the store has been told of that.
  void cut_off(std::function<void()> on_settled);

 private:
  bool believes_proxy_header_of(const IpAddress& peer);
  bool is_drained();

  std::size_t number_;
  net::ConnectionCount unplaced_;
  net::Loop loop_;
  net::ClientConnections client_connections_{loop_};
  telemetry::LineWriter log_lines_;
  proxy::Proxy proxy_;
  proxy::HandshakeContext reception_;
  net::MemoryGuard memory_guard_;
  std::shared_ptr<const ActiveConfig> config_;
  std::optional<net::Poller> drained_;
  std::thread thread_;
};

}  // namespace penstock::server
