#include "server/listeners.hpp"

#include <format>

namespace penstock::server {
namespace {

// Beyond the bound, this many may be looking for a place, and as many being refused one.
constexpr std::size_t most_surplus_per_worker = 32;

}  // namespace

Listeners::Listeners(std::span<const std::unique_ptr<Worker>> workers,
                     std::vector<net::Socket> listeners, std::size_t max_connections,
                     const Worker::Common& common)
    : workers_(workers),
      max_connections_(max_connections),
      unplaced_(common.unplaced),
      refused_(common.refused) {
  for (net::Socket& listener : listeners) {
    entrances_.emplace_back(*this, entrances_.size(), std::move(listener));
  }
}

void Listeners::close(std::function<void()> then) {
  workers_.front()->loop().post([this, then = std::move(then)] {
    for (Entrance& entrance : entrances_) entrance.close();
    then();
  });
}

template <class Action>
void Listeners::send_to(Worker& worker, Newcomer newcomer, Action action) {
  worker.loop().post([action, held = std::make_shared<Newcomer>(std::move(newcomer))] {
    action(std::move(*held));
  });
}

bool Listeners::has_room() const {
  std::size_t total = 0;
  for (const auto& worker : workers_) total += worker->connections().value();
  return total < max_connections_;
}

bool Listeners::has_room_among(const net::ConnectionCount& surplus) const {
  return surplus.value() < most_surplus_per_worker * workers_.size();
}

// Only this adds to the workers' counts, and only on the first worker's loop. So the room that it
// finds cannot be taken meanwhile.
void Listeners::place(Newcomer newcomer) {
  if (has_room()) return admit(std::move(newcomer));
  if (!newcomer.client.ticket) newcomer.client.ticket = unplaced_.add();
  find_idlest(0, {}, std::move(newcomer));
}

Worker& Listeners::emptiest_worker() {
  next_ = (next_ + 1) % workers_.size();
  Worker* emptiest = workers_[next_].get();
  for (const auto& worker : workers_) {
    if (worker->connections().value() < emptiest->connections().value()) emptiest = worker.get();
  }
  return *emptiest;
}

// The connection counts as the worker's from now, so that a burst is still spread evenly.
void Listeners::admit(Newcomer newcomer) {
  Worker& worker = emptiest_worker();
  newcomer.client.ticket = worker.connections().add();
  const auto welcome = [&worker](Newcomer arrived) {
    worker.welcome(arrived.entrance, std::move(arrived.client));
  };
  if (&worker == workers_.front().get()) return welcome(std::move(newcomer));
  send_to(worker, std::move(newcomer), welcome);
}

// Goes round the workers, on their own loops, for the one with the longest idle connection.
void Listeners::find_idlest(std::size_t index, Idlest idlest, Newcomer newcomer) {
  if (const SteadyTime since = workers_[index]->idle_since(); since < idlest.since)
    idlest = {index, since};
  if (index + 1 < workers_.size()) {
    send_to(*workers_[index + 1], std::move(newcomer),
            [=, this](Newcomer arrived) { find_idlest(index + 1, idlest, std::move(arrived)); });
  } else {
    send_to(*workers_[idlest.worker], std::move(newcomer), [=, this](Newcomer arrived) {
      make_room(idlest.worker, workers_.size() - 1, std::move(arrived));
    });
  }
}

// Meanwhile a connection may have closed, and then none need be evicted. Or the idle one may have
// been taken: then the other workers are asked, and the last says no.
void Listeners::make_room(std::size_t index, std::size_t others, Newcomer newcomer) {
  Worker& worker = *workers_[index];
  if (has_room()) {
    send_to(*workers_.front(), std::move(newcomer),
            [this](Newcomer arrived) { place(std::move(arrived)); });
    return;
  }
  auto ticket = worker.evict_idle();
  if (!ticket && others == 0) ticket = worker.evict_busy(newcomer.client.peer);
  if (ticket) {
    newcomer.client.ticket = std::move(ticket);
    worker.welcome(newcomer.entrance, std::move(newcomer.client));
  } else if (others > 0) {
    const std::size_t next = (index + 1) % workers_.size();
    send_to(*workers_[next], std::move(newcomer),
            [=, this](Newcomer arrived) { make_room(next, others - 1, std::move(arrived)); });
  } else {
    turn_away(worker, std::move(newcomer));
  }
}

void Listeners::turn_away(Worker& worker, Newcomer newcomer) {
  const SteadyTime now = worker.loop().now().steady;
  ++refusals_;
  if (!has_room_among(refused_)) {
    return drops_.warn(now, "closed a new connection: too many are over max_connections");
  }
  warnings_.warn(
      now, std::format("503: all {} connections are busy (max_connections)", max_connections_));
  newcomer.client.ticket = refused_.add();
  worker.turn_away(newcomer.entrance, std::move(newcomer.client));
}

Listeners::Entrance::Entrance(Listeners& door, std::size_t index, net::Socket listener)
    : door_(door),
      index_(index),
      acceptor_(door.workers_.front()->loop(), std::move(listener), *this) {}

void Listeners::Entrance::on_accepted(net::Socket socket, const IpAddress& peer) {
  door_.place({index_, {std::move(socket), peer}});
}

void Listeners::Entrance::on_out_of_descriptors() {
  for (const auto& worker : door_.workers_) {
    worker->loop().post([&worker] {
      worker->close_spare_connections();
      worker->evict_idle();
    });
  }
}

}  // namespace penstock::server
