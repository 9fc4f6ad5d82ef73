#include "server/listeners.hpp"

#include <format>

namespace penstock::server {
namespace {

// Beyond max_connections, this many may be waiting for an eviction, and as many being refused.
constexpr std::size_t max_excess_per_worker = 32;

}  // namespace

Listeners::Listeners(std::span<const std::unique_ptr<Worker>> workers,
                     std::vector<net::Socket> listeners, std::size_t max_connections,
                     const Worker::SharedState& shared_state)
    : workers_(workers),
      max_connections_(max_connections),
      unplaced_(shared_state.unplaced),
      refused_(shared_state.refused) {
  for (net::Socket& listener : listeners) {
    sockets_.emplace_back(*this, sockets_.size(), std::move(listener));
  }
}

void Listeners::close(net::Callback then) {
  workers_.front()->loop().post([this, then = std::move(then)] mutable {
    for (ListenerSocket& socket : sockets_) socket.close();
    then();
  });
}

std::size_t Listeners::connection_count() const {
  std::size_t total = 0;
  for (const auto& worker : workers_) total += worker->connections().value();
  return total;
}

bool Listeners::has_room_among(const net::ConnectionCount& excess) const {
  return excess.value() < max_excess_per_worker * workers_.size();
}

// Only this adds connections, on the first worker's loop, so the room that it finds stays free.
void Listeners::place(AcceptedClient accepted) {
  if (has_room()) return admit(std::move(accepted));
  if (!accepted.client.ticket) accepted.client.ticket = unplaced_.add();
  find_idlest(0, {}, std::move(accepted));
}

Worker& Listeners::least_loaded_worker() {
  next_ = (next_ + 1) % workers_.size();
  Worker* least_loaded = workers_[next_].get();
  for (const auto& worker : workers_) {
    if (worker->connections().value() < least_loaded->connections().value())
      least_loaded = worker.get();
  }
  return *least_loaded;
}

// The connection counts as the worker's from now, so that a burst is still spread evenly.
void Listeners::admit(AcceptedClient accepted) {
  Worker& worker = least_loaded_worker();
  accepted.client.ticket = worker.connections().add();
  if (&worker == workers_.front().get()) return worker.serve(std::move(accepted));
  worker.loop().post(
      [&worker, accepted = std::move(accepted)] mutable { worker.serve(std::move(accepted)); });
}

// Asks each worker in turn, on its own loop, to find the connection that has been idle longest.
void Listeners::find_idlest(std::size_t index, Idlest idlest, AcceptedClient accepted) {
  const SteadyTime since = workers_[index]->idle_since();
  if (since < idlest.since) idlest = {index, since};
  const bool is_last = index + 1 == workers_.size();
  const std::size_t next = is_last ? idlest.worker : index + 1;
  workers_[next]->loop().post([=, this, accepted = std::move(accepted)] mutable {
    is_last ? make_room(next, workers_.size() - 1, std::move(accepted))
            : find_idlest(next, idlest, std::move(accepted));
  });
}

// Meanwhile a connection may have closed, and then none need be evicted. Or the idle one may have
// been taken: then the other workers are asked, and the last one refuses the client.
void Listeners::make_room(std::size_t index, std::size_t others, AcceptedClient accepted) {
  if (has_room()) {
    return workers_.front()->loop().post(
        [this, accepted = std::move(accepted)] mutable { place(std::move(accepted)); });
  }
  Worker& worker = *workers_[index];
  auto ticket = worker.evict_idle();
  if (!ticket && others == 0) ticket = worker.evict_busy(accepted.client.peer);
  if (ticket) {
    accepted.client.ticket = std::move(ticket);
    return worker.serve(std::move(accepted));
  }
  if (others == 0) return refuse(worker, std::move(accepted));
  const std::size_t next = (index + 1) % workers_.size();
  workers_[next]->loop().post([=, this, accepted = std::move(accepted)] mutable {
    make_room(next, others - 1, std::move(accepted));
  });
}

void Listeners::refuse(Worker& worker, AcceptedClient accepted) {
  const SteadyTime now = worker.loop().now().steady;
  ++refusals_;
  if (!has_room_among(refused_)) {
    return drops_.warn(now, "closed a new connection: too many are over max_connections");
  }
  warnings_.warn(
      now, std::format("503: all {} connections are busy (max_connections)", max_connections_));
  accepted.client.ticket = refused_.add();
  worker.refuse(std::move(accepted));
}

Listeners::ListenerSocket::ListenerSocket(Listeners& owner, std::size_t index, net::Socket listener)
    : owner_(owner),
      index_(index),
      acceptor_(owner.workers_.front()->loop(), std::move(listener), *this) {}

void Listeners::ListenerSocket::on_accepted(net::Socket socket, const IpAddress& peer) {
  owner_.place({index_, {std::move(socket), peer}});
}

void Listeners::ListenerSocket::on_out_of_descriptors() {
  for (const auto& worker : owner_.workers_) {
    worker->loop().post([&worker] {
      worker->close_idle_connections();
      worker->evict_idle();
    });
  }
}

}  // namespace penstock::server
