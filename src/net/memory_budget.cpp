#include "net/memory_budget.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace penstock::net {
namespace {

// Another worker's per-caller usage is too stale to use after this long.
constexpr Duration report_lifetime = std::chrono::milliseconds(250);

// The level to which the largest amounts must be cut for their sum to fall by `cut`.
std::size_t level_for_cut(std::vector<std::size_t> amounts, std::size_t cut) {
  std::ranges::make_heap(amounts);
  std::size_t sum = 0;
  for (std::size_t count = 1; !amounts.empty(); ++count) {
    std::ranges::pop_heap(amounts);
    sum += amounts.back();
    amounts.pop_back();
    const std::size_t next = amounts.empty() ? 0 : amounts.front();
    if (sum >= cut + count * next) return (sum - cut) / count;
  }
  return 0;
}

// One worker's last report of usage by caller, scaled to what the worker uses now.
struct ScaledReport {
  const MemoryByCaller* callers;
  double scale;

  std::size_t scaled(std::size_t bytes) const {
    return static_cast<std::size_t>(static_cast<double>(bytes) * scale);
  }

  std::size_t held_by(std::uint64_t caller) const {
    const auto found = callers->find(caller);
    return found == callers->end() ? 0 : scaled(found->second);
  }
};

ScaledReport scaled_to(const MemoryByCaller& callers, std::size_t held) {
  const std::size_t sum = std::ranges::fold_left(callers | std::views::values, 1UZ, std::plus());
  return {&callers, static_cast<double>(held) / static_cast<double>(sum)};
}

}  // namespace

void MemoryBudget::publish(std::size_t worker, std::size_t bytes) {
  if (workers_[worker].held.exchange(bytes, std::memory_order_relaxed) >= bytes) return;
  // Two workers may race here, which only makes the peak a little low.
  if (const std::size_t now = total(); now > peak_) peak_ = now;
}

std::size_t MemoryBudget::total() const {
  std::size_t sum = 0;
  for (const Worker& worker : workers_) sum += worker.held.load(std::memory_order_relaxed);
  return sum;
}

MemoryByCaller MemoryBudget::find_excess(std::size_t worker, MemoryByCaller held, SteadyTime now) {
  const std::lock_guard lock(mutex_);
  Worker& own = workers_[worker];
  own.callers = std::move(held);
  own.reported_at = now;

  std::vector<ScaledReport> reports{{&own.callers, 1}};
  // A worker with no recent report counts as one caller.
  std::vector<std::size_t> amounts;
  for (Worker& other : workers_) {
    if (other.reported_at < now - report_lifetime) {
      other.callers = {};
      amounts.push_back(other.held);
    } else if (&other != &own) {
      reports.push_back(scaled_to(other.callers, other.held));
    }
  }
  MemoryByCaller totals;
  for (const ScaledReport& report : reports) {
    for (const auto& [caller, bytes] : *report.callers) totals[caller] += report.scaled(bytes);
  }
  amounts.append_range(totals | std::views::values);

  const std::size_t cut = std::max(total(), recovery_level()) - recovery_level();
  const std::size_t level = level_for_cut(std::move(amounts), cut);
  MemoryByCaller excess;
  for (const auto& [caller, bytes] : own.callers) {
    if (totals[caller] <= level) continue;
    // A caller gives up its memory on the workers where it has most.
    const auto by_worker =
        reports | std::views::transform(std::bind_back(&ScaledReport::held_by, caller));
    const std::size_t kept = level_for_cut({std::from_range, by_worker}, totals[caller] - level);
    if (bytes > kept) excess[caller] = bytes - kept;
  }
  for (const auto& [caller, bytes] : excess) own.callers[caller] -= bytes;
  return excess;
}

void MemoryBudget::set_alert(std::size_t worker, std::function<void()> alert) {
  workers_[worker].alert = std::move(alert);
}

void MemoryBudget::alert_others(std::size_t worker) const {
  for (const Worker& other : workers_) {
    if (&other != &workers_[worker]) other.alert();
  }
}

}  // namespace penstock::net
