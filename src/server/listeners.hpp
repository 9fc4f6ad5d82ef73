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
// At the bound, a newcomer takes the place of an idle connection, or of one from a caller that has
// most of them. Failing that, it is turned away.
class Listeners {
 public:
  // The workers must not have started yet, and must stop before this is destroyed.
  Listeners(std::span<const std::unique_ptr<Worker>> workers, std::vector<net::Socket> listeners,
            std::size_t max_connections, const Worker::Common& common);

  // From any thread. `then` runs once the last connection has been accepted and counted.
  void close(std::function<void()> then);
  // From any thread: how many newcomers have been turned away.
  std::uint64_t refusals() const { return refusals_; }

 private:
  struct Newcomer {
    std::size_t entrance;
    net::NewClient client;
  };

  struct Idlest {
    std::size_t worker = 0;
    SteadyTime since = SteadyTime::max();
  };

  class Entrance final : net::Acceptor::Owner {
   public:
    Entrance(Listeners& door, std::size_t index, net::Socket listener);
    void close() { acceptor_.close(); }

   private:
    void on_accepted(net::Socket socket, const IpAddress& peer) override;
    bool can_accept() const override { return door_.has_room_among(door_.unplaced_); }
    void on_out_of_descriptors() override;

    Listeners& door_;
    std::size_t index_;
    net::Acceptor acceptor_;
  };

  bool has_room() const;
  bool has_room_among(const net::ConnectionCount& surplus) const;
  void place(Newcomer newcomer);
  Worker& emptiest_worker();
  void admit(Newcomer newcomer);
  void find_idlest(std::size_t index, Idlest idlest, Newcomer newcomer);
  void make_room(std::size_t index, std::size_t others, Newcomer newcomer);
  void turn_away(Worker& worker, Newcomer newcomer);
  template <class Action>
  static void send_to(Worker& worker, Newcomer newcomer, Action action);

  std::span<const std::unique_ptr<Worker>> workers_;
  std::size_t max_connections_;
  net::ConnectionCount unplaced_;
  net::ConnectionCount refused_;
  std::deque<Entrance> entrances_;
  // Where the search for a worker starts, so that equals take turns.
  std::size_t next_ = 0;
  std::atomic<std::uint64_t> refusals_ = 0;
  log::Throttle warnings_;
  log::Throttle drops_;
};

}  // namespace penstock::server
