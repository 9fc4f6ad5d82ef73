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
constexpr Duration stale_answer_timeout = seconds(1);

}  // namespace

Addresses::Addresses(net::Loop& loop, const ServerAddress& server, Owner& owner)
    : loop_(loop), owner_(owner), deadline_(loop, [this] { on_timeout(); }) {
  if (server.scheme == Scheme::unix_socket) {
    endpoints_.push_back(net::Endpoint::unix_path(server.host));
  } else if (const auto address = IpAddress::parse(server.host)) {
    endpoints_.emplace_back(*address, server.port);
  } else {
    valid_until_ = SteadyTime::min();
    resolver_.emplace(loop, server.host, server.port,
                      [this, &server](net::Resolver::Answer answer) {
                        error_ = std::format("cannot resolve {}: {}", server.host, answer.error);
                        on_answer(std::move(answer));
                      });
  }
}

bool Addresses::is_resolved() {
  if (loop_.now().steady < valid_until_) return true;
  if (!std::exchange(owner_is_waiting_, true)) deadline_.set(stale_answer_timeout);
  resolver_->look_up();
  return false;
}

std::vector<net::Endpoint> Addresses::in_connect_order() {
  std::vector<net::Endpoint> order = endpoints_;
  std::erase_if(order, [&](const auto& one) { return std::ranges::contains(failed_, one); });
  if (!order.empty())
    std::ranges::rotate(order, order.begin() + static_cast<std::ptrdiff_t>(turn_++ % order.size()));
  order.append_range(failed_);
  return order;
}

void Addresses::record_failure(const net::Endpoint& endpoint) {
  // The addresses may have changed while this one was being tried.
  if (!std::ranges::contains(endpoints_, endpoint)) return;
  if (!std::ranges::contains(failed_, endpoint)) failed_.push_back(endpoint);
  if (failed_.size() >= endpoints_.size()) failed_.clear();
}

// If a lookup fails, the last answer stays in use.
void Addresses::on_answer(net::Resolver::Answer answer) {
  if (!answer.endpoints.empty() && !std::ranges::is_permutation(answer.endpoints, endpoints_)) {
    endpoints_ = std::move(answer.endpoints);
    failed_.clear();
    owner_.on_addresses_changed();
  }
  valid_until_ = loop_.now().steady + (endpoints_.empty() ? failure_lifetime : answer_lifetime);
  deadline_.set(refresh_interval);
  if (std::exchange(owner_is_waiting_, false)) owner_.on_resolved();
}

void Addresses::on_timeout() {
  if (owner_is_waiting_ && !endpoints_.empty()) return on_answer({});
  if (owner_.has_connections()) return resolver_->look_up();
  // The name is not in use. Its next use starts the periodic lookups again.
  valid_until_ = SteadyTime::min();
}

}  // namespace penstock::upstream
