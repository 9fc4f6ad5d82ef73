#include "app/front_door.hpp"

#include <fmt/core.h>

namespace penstock::app {
namespace {

// Past this many connections beyond the bound, a newcomer is just closed.
constexpr std::size_t most_surplus_per_worker = 32;

}  // namespace

FrontDoor::FrontDoor(std::span<const std::unique_ptr<Worker>> workers,
                     std::vector<net::Socket> listeners, std::size_t max_connections,
                     net::ConnectionCount surplus)
    : workers_(workers), max_connections_(max_connections), surplus_(std::move(surplus)) {
  for (net::Socket& listener : listeners) {
    entrances_.emplace_back(*this, entrances_.size(), std::move(listener));
  }
}

void FrontDoor::close(std::function<void()> then) {
  workers_.front()->loop().post([this, then = std::move(then)] {
    for (Entrance& entrance : entrances_) entrance.close();
    then();
  });
}

template <class Action>
void FrontDoor::send_to(Worker& worker, Newcomer newcomer, Action action) {
  worker.loop().post([action, held = std::make_shared<Newcomer>(std::move(newcomer))] {
    action(std::move(*held));
  });
}

void FrontDoor::place(Newcomer newcomer) {
  if (Worker* worker = worker_with_room()) return admit(*worker, std::move(newcomer));
  if (surplus_.value() >= most_surplus_per_worker * workers_.size()) return;
  newcomer.client.ticket = surplus_.add();
  find_idlest(0, {}, std::move(newcomer));
}

// The worker that has fewest connections, or null at the bound. The answer stays true, because the
// counts grow only on the first worker's loop, where this runs.
Worker* FrontDoor::worker_with_room() {
  std::size_t total = 0;
  std::size_t fewest = max_connections_;
  Worker* emptiest = nullptr;
  next_ = (next_ + 1) % workers_.size();
  for (std::size_t step = 0; step < workers_.size(); ++step) {
    Worker& worker = *workers_[(next_ + step) % workers_.size()];
    const std::size_t count = worker.connections().value();
    total += count;
    if (count < fewest) {
      fewest = count;
      emptiest = &worker;
    }
  }
  return total < max_connections_ ? emptiest : nullptr;
}

// The connection counts as the worker's from now, so that a burst is still spread evenly.
void FrontDoor::admit(Worker& worker, Newcomer newcomer) {
  newcomer.client.ticket = worker.connections().add();
  const auto welcome = [&worker](Newcomer arrived) {
    worker.welcome(arrived.entrance, std::move(arrived.client));
  };
  if (&worker == workers_.front().get()) return welcome(std::move(newcomer));
  send_to(worker, std::move(newcomer), welcome);
}

// Goes round the workers, on their own loops, for the one with the longest idle connection.
void FrontDoor::find_idlest(std::size_t index, Idlest idlest, Newcomer newcomer) {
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

// That connection may have been taken meanwhile. Then the other workers are asked.
void FrontDoor::make_room(std::size_t index, std::size_t others, Newcomer newcomer) {
  Worker& worker = *workers_[index];
  if (auto ticket = worker.evict_idle()) {
    newcomer.client.ticket = std::move(ticket);
    worker.welcome(newcomer.entrance, std::move(newcomer.client));
  } else if (others > 0) {
    const std::size_t next = (index + 1) % workers_.size();
    send_to(*workers_[next], std::move(newcomer),
            [=, this](Newcomer arrived) { make_room(next, others - 1, std::move(arrived)); });
  } else {
    send_to(*workers_.front(), std::move(newcomer),
            [this](Newcomer arrived) { admit_or_refuse(std::move(arrived)); });
  }
}

// No connection was idle, but one may have closed while the workers were being asked.
void FrontDoor::admit_or_refuse(Newcomer newcomer) {
  if (Worker* worker = worker_with_room()) return admit(*worker, std::move(newcomer));
  Worker& first = *workers_.front();
  complaints_.warn(
      first.loop().now().steady,
      fmt::format("503: all {} connections are busy (max_connections)", max_connections_));
  first.turn_away(newcomer.entrance, std::move(newcomer.client));
}

FrontDoor::Entrance::Entrance(FrontDoor& door, std::size_t index, net::Socket listener)
    : door_(door),
      index_(index),
      acceptor_(door.workers_.front()->loop(), std::move(listener), *this) {}

void FrontDoor::Entrance::on_accepted(net::Socket socket, const IpAddress& peer) {
  door_.place({index_, {std::move(socket), peer}});
}

void FrontDoor::Entrance::on_out_of_descriptors() {
  for (const auto& worker : door_.workers_) {
    worker->loop().post([&worker] {
      worker->close_spare_connections();
      worker->evict_idle();
    });
  }
}

}  // namespace penstock::app
