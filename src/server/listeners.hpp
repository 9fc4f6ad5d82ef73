#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "net/acceptor.hpp"
#include "server/worker.hpp"

namespace penstock::server {

// Accepts connections, on the first worker's loop, and gives each to the worker that has fewest.
// At max_connections, a new connection replaces an idle one, or one from a caller that has most of
// them. Failing that, it is refused.
class Listeners {
 public:
  // The workers must not have started yet, and must stop before this is destroyed.
  Listeners(std::span<const std::unique_ptr<Worker>> workers, std::vector<net::Socket> listeners,
            std::size_t max_connections, const Worker::SharedState& shared_state);

  // From any thread. `then` runs once the last connection has been accepted and counted.
  void close(net::Callback then);
  // From any thread: how many connections are open, and how many have been refused.
  std::size_t connection_count() const;
  std::uint64_t refusals() const { return refusals_; }

 private:
  struct Idlest {
    std::size_t worker = 0;
    SteadyTime since = SteadyTime::max();
  };

  class ListenerSocket final : net::Acceptor::Owner {
   public:
    ListenerSocket(Listeners& owner, std::size_t index, net::Socket listener);
    void close() { acceptor_.close(); }

   private:
    void on_accepted(net::Socket socket, const IpAddress& peer) override;
    bool can_accept() const override { return owner_.has_room_among(owner_.unplaced_); }
    void on_out_of_descriptors() override;

    Listeners& owner_;
    std::size_t index_;
    net::Acceptor acceptor_;
  };

  bool has_room() const { return connection_count() < max_connections_; }
  bool has_room_among(const net::ConnectionCount& excess) const;
  void place(AcceptedClient accepted);
  Worker& least_loaded_worker();
  void admit(AcceptedClient accepted);
  void find_idlest(std::size_t index, Idlest idlest, AcceptedClient accepted);
  void make_room(std::size_t index, std::size_t others, AcceptedClient accepted);
  void refuse(Worker& worker, AcceptedClient accepted);

  std::span<const std::unique_ptr<Worker>> workers_;
  std::size_t max_connections_;
  net::ConnectionCount unplaced_;
  net::ConnectionCount refused_;
  std::deque<ListenerSocket> sockets_;
  // Where the search for a worker starts, so that equals take turns.
  std::size_t next_ = 0;
  std::atomic<std::uint64_t> refusals_ = 0;
  log::Throttle warnings_;
  log::Throttle drops_;
};

}  // namespace penstock::server
