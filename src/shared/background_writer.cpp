#include "shared/background_writer.hpp"

#include <algorithm>

namespace penstock::shared {
namespace {

using namespace std::chrono_literals;

// The script lets a lease run for six seconds.
constexpr Duration renewal_interval = 2s;
// A backlog is sent in parts, or the decisions behind it would time out.
constexpr std::size_t max_paced_in_flight = 128;

}  // namespace

BackgroundWriter::~BackgroundWriter() {
  for (const auto& [key, item] : backlog_) {
    if (item.op.cost <= 0 || item.expires <= loop_.now().steady) continue;
    status_.record_lost_units(static_cast<std::uint64_t>(item.op.cost));
  }
}

void BackgroundWriter::send(BatchItem item, limit::Units max_sum) {
  CounterOp& op = item.op;
  if (op.cost == 0 && op.unsettled == 0) return;
  if (op.is_lease()) leases_.erase(op.receipt);
  if (op.cost > 0) op.receipt = 0;
  if (!try_send(item, immediate)) add_to_backlog(item, max_sum);
}

bool BackgroundWriter::try_send(BatchItem& item, Pace pace) {
  if (!batcher_.locate(item)) return false;
  // Part of a catch-up has expired by now, and each worker sends one, so it only fills the counter.
  // A fixed window's is exact.
  const bool fills = item.is_catch_up && item.op.algorithm != limit::Algorithm::fixed_window;
  batcher_.add(fills ? ScriptAction::fill : ScriptAction::adjust, {&item, 1}, *this, pace);
  if (pace == paced) ++paced_in_flight_;
  return true;
}

// The backlog

void BackgroundWriter::add_to_backlog(const BatchItem& item, limit::Units max_sum) {
  const SteadyTime now = loop_.now().steady;
  const Kind charge = item.is_catch_up ? Kind::catch_up : Kind::late_cost;
  const BacklogKey key(item, item.op.cost > 0 ? charge : Kind::refund,
                       static_cast<std::int64_t>(item.op.receipt));
  if (backlog_.size() >= max_backlog && !backlog_.contains(key)) {
    if (now >= next_purge_) {
      next_purge_ = now + 1s;
      std::erase_if(backlog_, [&](const auto& entry) { return entry.second.expires <= now; });
    }
    if (backlog_.size() >= max_backlog) return status_.record_dropped_adjustment(now);
  }
  BacklogEntry& entry = backlog_[key];
  if (item.is_catch_up && !entry.mark) entry.mark.emplace(status_.unsynced_keys, item.key);
  BatchItem& sum = entry;
  const CounterOp earlier = sum.expires > now ? sum.op : CounterOp{};
  sum = item;
  const double ceiling = std::max(earlier.cost, static_cast<double>(max_sum));
  sum.op.cost = std::min(item.op.cost + earlier.cost, ceiling);
  sum.op.unsettled += earlier.unsettled;
}

void BackgroundWriter::reduce(const BatchItem& item, limit::Units units) {
  const auto found = backlog_.find({item, Kind::catch_up});
  if (found == backlog_.end()) return;
  double& cost = found->second.op.cost;
  cost = std::max(cost - static_cast<double>(units), 0.0);
}

void BackgroundWriter::flush_backlog_of(const BatchItem& item) {
  if (backlog_.empty() || item.op.is_lease()) return;
  const BacklogKey first(item, Kind::refund);
  auto next = backlog_.lower_bound(first);
  while (next != backlog_.end() && next->first.counter == first.counter) {
    if (next->second.expires > loop_.now().steady && !try_send(next->second, immediate)) return;
    next = backlog_.erase(next);
  }
}

// Leases

// Integers that a double holds exactly, from a random start, and never zero.
std::int64_t BackgroundWriter::new_lease_id() {
  return static_cast<std::int64_t>(++last_lease_id_ % (1ULL << 52)) + 1;
}

void BackgroundWriter::hold_lease(const BatchItem& item, bool store_has_it) {
  const SteadyTime now = loop_.now().steady;
  leases_[item.op.receipt] = {item, store_has_it ? now + renewal_interval : now};
}

// Paced sending

void BackgroundWriter::on_tick() {
  if (leases_due_.empty()) {
    for (const auto& [id, lease] : leases_) {
      if (lease.renew_at <= loop_.now().steady) leases_due_.push_back(id);
    }
  }
  send_some();
}

void BackgroundWriter::send_some() {
  if (paced_in_flight_ > 0) return;
  const SteadyTime now = loop_.now().steady;
  for (; !leases_due_.empty() && paced_in_flight_ < max_paced_in_flight; leases_due_.pop_back()) {
    const auto found = leases_.find(leases_due_.back());
    if (found != leases_.end() && try_send(found->second.item, paced)) {
      found->second.renew_at = now + renewal_interval;
    }
  }
  while (backend_.client.is_up() && !backlog_.empty() && paced_in_flight_ < max_paced_in_flight) {
    BatchItem& item = backlog_.begin()->second;
    if (item.expires > now && !try_send(item, paced)) return;
    backlog_.erase(backlog_.begin());
  }
}

void BackgroundWriter::on_replies(const GroupPosition& position,
                                  std::span<CounterReply> /*replies*/) {
  if (position.tag != paced) return;
  --paced_in_flight_;
  send_some();
}

void BackgroundWriter::on_failure(std::size_t tag, std::span<const BatchItem> items,
                                  redis::CallError error) {
  if (tag == paced) --paced_in_flight_;
  const BatchItem& item = items.front();
  // A lease is renewed again anyway, and releasing one twice does no harm.
  const bool may_repeat =
      item.op.is_lease() ? item.op.cost < 0 : error != redis::CallError::unanswered;
  if (may_repeat) add_to_backlog(item, limit::unlimited);
}

}  // namespace penstock::shared
