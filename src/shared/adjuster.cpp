#include "shared/adjuster.hpp"

#include <algorithm>

namespace penstock::shared {
namespace {

using namespace std::chrono_literals;

// The script lets a lease run for six seconds.
constexpr Duration renewal_interval = 2s;
// A backlog goes in portions, or the decisions behind it would time out.
constexpr std::size_t portion = 128;

}  // namespace

Adjuster::Adjuster(net::Loop& loop, Status& status, const Client& client, Batcher& batcher)
    : loop_(loop),
      status_(status),
      client_(client),
      batcher_(batcher),
      last_lease_name_(Digester()("").high) {}

Adjuster::~Adjuster() {
  for (const auto& [key, item] : kept_) {
    if (item.order.cost <= 0 || item.lapses <= loop_.now().steady) continue;
    status_.note_untold(static_cast<std::uint64_t>(item.order.cost));
  }
}

void Adjuster::send(Item item, limit::Units most) {
  Order& order = item.order;
  if (order.cost == 0 && order.unsettled == 0) return;
  if (order.is_lease()) leases_.erase(order.receipt);
  if (order.cost > 0) order.receipt = 0;
  if (!try_send(item, at_once)) keep(item, most);
}

bool Adjuster::try_send(Item& item, Pace pace) {
  if (!batcher_.locate(item)) return false;
  // Some of a catch-up has drained away by now, and each worker has one. A fixed window's is exact.
  const bool fills = item.is_catch_up && item.order.algorithm != limit::Algorithm::fixed_window;
  batcher_.add(fills ? Action::fill : Action::adjust, {&item, 1}, *this, pace);
  if (pace == paced) ++paced_under_way_;
  return true;
}

// Keeping

void Adjuster::keep(const Item& item, limit::Units most) {
  const SteadyTime now = loop_.now().steady;
  const Turn charge = item.is_catch_up ? Turn::catch_up : Turn::late_cost;
  const Key key(item, item.order.cost > 0 ? charge : Turn::refund,
                static_cast<std::int64_t>(item.order.receipt));
  if (kept_.size() >= most_kept && !kept_.contains(key)) {
    if (now >= next_purge_) {
      next_purge_ = now + 1s;
      std::erase_if(kept_, [&](const auto& entry) { return entry.second.lapses <= now; });
    }
    if (kept_.size() >= most_kept) return status_.note_dropped_adjustment(now);
  }
  Kept& kept = kept_[key];
  if (item.is_catch_up && !kept.debt) kept.debt.emplace(status_.unsynced_keys, item.key);
  Item& sum = kept;
  const Order earlier = sum.lapses > now ? sum.order : Order{};
  sum = item;
  const double ceiling = std::max(earlier.cost, static_cast<double>(most));
  sum.order.cost = std::min(item.order.cost + earlier.cost, ceiling);
  sum.order.unsettled += earlier.unsettled;
}

void Adjuster::reduce(const Item& item, limit::Units units) {
  const auto found = kept_.find({item, Turn::catch_up});
  if (found == kept_.end()) return;
  double& cost = found->second.order.cost;
  cost = std::max(cost - static_cast<double>(units), 0.0);
}

void Adjuster::catch_up_on(const Item& item) {
  if (kept_.empty() || item.order.is_lease()) return;
  const Key first(item, Turn::refund);
  auto next = kept_.lower_bound(first);
  while (next != kept_.end() && next->first.counter == first.counter) {
    if (next->second.lapses > loop_.now().steady && !try_send(next->second, at_once)) return;
    next = kept_.erase(next);
  }
}

// Leases

// Whole numbers that a double holds, from a random start, and never zero.
std::int64_t Adjuster::new_lease_name() {
  return static_cast<std::int64_t>(++last_lease_name_ % (1ULL << 52)) + 1;
}

void Adjuster::hold_lease(const Item& item, bool store_has_it) {
  const SteadyTime now = loop_.now().steady;
  leases_[item.order.receipt] = {item, store_has_it ? now + renewal_interval : now};
}

// Sending at leisure

void Adjuster::on_beat() {
  if (leases_due_.empty()) {
    for (const auto& [name, lease] : leases_) {
      if (lease.renew_at <= loop_.now().steady) leases_due_.push_back(name);
    }
  }
  send_some();
}

void Adjuster::send_some() {
  if (paced_under_way_ > 0) return;
  const SteadyTime now = loop_.now().steady;
  for (; !leases_due_.empty() && paced_under_way_ < portion; leases_due_.pop_back()) {
    const auto found = leases_.find(leases_due_.back());
    if (found != leases_.end() && try_send(found->second.item, paced)) {
      found->second.renew_at = now + renewal_interval;
    }
  }
  while (client_.is_up() && !kept_.empty() && paced_under_way_ < portion) {
    Item& item = kept_.begin()->second;
    if (item.lapses > now && !try_send(item, paced)) return;
    kept_.erase(kept_.begin());
  }
}

void Adjuster::on_answers(const Place& place, std::span<Answer> /*answers*/) {
  if (place.tag != paced) return;
  --paced_under_way_;
  send_some();
}

void Adjuster::on_failure(std::size_t tag, std::span<const Item> items, Call::Failure failure) {
  if (tag == paced) --paced_under_way_;
  const Item& item = items.front();
  // A lease is renewed again anyway, and to end one twice does no harm.
  const bool may_repeat =
      item.order.is_lease() ? item.order.cost < 0 : failure != Call::Failure::unanswered;
  if (may_repeat) keep(item, limit::unlimited);
}

}  // namespace penstock::shared
