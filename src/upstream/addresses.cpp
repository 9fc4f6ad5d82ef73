#include "upstream/addresses.hpp"

#include <algorithm>
#include <format>

namespace penstock::upstream {
namespace {

using std::chrono::seconds;
constexpr Duration refresh_interval = seconds(4);
constexpr Duration answer_lifetime = seconds(8);
constexpr Duration failure_lifetime = seconds(1);
// An old answer is better than a long wait for a new one.
constexpr Duration patience_with_old_answer = seconds(1);

}  // namespace

Addresses::Addresses(net::Loop& loop, const ServerAddress& server, Owner& owner)
    : loop_(loop), owner_(owner), deadline_(loop, [this] { on_deadline(); }) {
  if (server.scheme == Scheme::unix_socket) {
    endpoints_.push_back(net::Endpoint::unix_path(server.host));
  } else if (const auto address = IpAddress::parse(server.host)) {
    endpoints_.emplace_back(*address, server.port);
  } else {
    good_until_ = SteadyTime::min();
    resolver_.emplace(loop, server.host, server.port,
                      [this, &server](net::Resolver::Answer answer) {
                        error_ = std::format("cannot resolve {}: {}", server.host, answer.error);
                        on_answer(std::move(answer));
                      });
  }
}

bool Addresses::are_known() {
  if (loop_.now().steady < good_until_) return true;
  if (!std::exchange(owner_waits_, true)) deadline_.set(patience_with_old_answer);
  resolver_->look_up();
  return false;
}

std::vector<net::Endpoint> Addresses::take_turn() {
  std::vector<net::Endpoint> order;
  for (const net::Endpoint& endpoint : endpoints_) {
    if (std::ranges::count(failed_, endpoint) == 0) order.push_back(endpoint);
  }
  if (!order.empty())
    std::ranges::rotate(order, order.begin() + static_cast<std::ptrdiff_t>(turn_++ % order.size()));
  order.insert(order.end(), failed_.begin(), failed_.end());
  return order;
}

void Addresses::note_failure(const net::Endpoint& endpoint) {
  // The name may have moved while this address was being tried.
  if (std::ranges::count(endpoints_, endpoint) == 0) return;
  if (std::ranges::count(failed_, endpoint) == 0) failed_.push_back(endpoint);
  if (failed_.size() >= endpoints_.size()) failed_.clear();
}

// A lookup that fails leaves the last answer standing.
void Addresses::on_answer(net::Resolver::Answer answer) {
  if (!answer.endpoints.empty() && !std::ranges::is_permutation(answer.endpoints, endpoints_)) {
    endpoints_ = std::move(answer.endpoints);
    failed_.clear();
    owner_.on_addresses_changed();
  }
  good_until_ = loop_.now().steady + (endpoints_.empty() ? failure_lifetime : answer_lifetime);
  deadline_.set(refresh_interval);
  if (std::exchange(owner_waits_, false)) owner_.on_addresses_known();
}

void Addresses::on_deadline() {
  if (owner_waits_ && !endpoints_.empty()) return on_answer({});
  if (owner_.has_connections()) return resolver_->look_up();
  // Out of use. Whoever uses the name next starts the round of lookups again.
  good_until_ = SteadyTime::min();
}

}  // namespace penstock::upstream
