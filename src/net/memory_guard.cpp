#include "net/memory_guard.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "base/humanize.hpp"

namespace penstock::net {
namespace {

using namespace std::chrono_literals;

// Spare blocks are freed this often, so that a burst leaves nothing behind.
constexpr Duration spare_lifetime = 2s;
// Uses that differ by less than this count as the same size.
constexpr std::size_t size_step = 16 * 1024;

// The sort key for one caller's uses: the largest is dropped first, and among those the oldest.
auto refusal_order(const MemoryUse& use, SteadyTime now) {
  // A new connection that has sent little goes last, even if it is TLS and HTTP/2.
  const bool is_small_and_new =
      use.buffered <= size_step && use.fixed <= 128 * 1024 && now - use.since < 1s;
  const std::size_t size = is_small_and_new ? 0 : use.bytes() / size_step;
  return std::pair(-static_cast<std::ptrdiff_t>(size), use.since);
}

}  // namespace

MemoryGuard::MemoryGuard(Loop& loop, MemoryBudget& budget, std::size_t worker, Callback free_spares)
    : loop_(loop), budget_(budget), worker_(worker), free_other_spares_(std::move(free_spares)) {
  budget_.set_alert(worker, [this, post = loop.weak_poster()] { post([this] { make_room(); }); });
  loop_.watch_memory(&budget, [this] { on_memory_changed(); });
  loop_.set_memory_state(0, false);
  tick_.set(Duration::zero());
}

void MemoryGuard::publish() {
  budget_.publish(worker_, std::max<std::ptrdiff_t>(counted_memory, 0));
  // Together, the workers' numbers are then off by no more than a 64th of the budget.
  const std::size_t step = std::min(budget_.limit() / 64 / budget_.worker_count(), 256UZ * 1024);
  loop_.set_memory_state(step, !loop_.has_room_for(0));
}

void MemoryGuard::on_memory_changed() {
  publish();
  if (budget_.total() <= budget_.refusal_level() || counted_memory < next_report_at_) return;
  make_room();
  if (budget_.total() > budget_.recovery_level()) budget_.alert_others(worker_);
}

void MemoryGuard::on_tick() {
  tick_.set(Duration::zero());
  if (loop_.is_short_of_memory() || loop_.now().steady - spares_freed_at_ >= spare_lifetime) {
    free_spares();
  }
  next_report_at_ = 0;
  on_memory_changed();
}

void MemoryGuard::free_spares() {
  spares_freed_at_ = loop_.now().steady;
  free_other_spares_();
  loop_.run_deferred();
  loop_.buffers().free_spares();
  publish();
}

void MemoryGuard::make_room() {
  free_spares();
  if (budget_.total() <= budget_.recovery_level()) return;

  std::vector<MemoryUse> uses = loop_.list_memory_use();
  MemoryByCaller held;
  for (const MemoryUse& use : uses) held[use.caller] += use.bytes();
  const std::size_t refused = refuse_largest(
      std::move(uses), budget_.find_excess(worker_, std::move(held), loop_.now().steady));
  free_spares();
  next_report_at_ =
      counted_memory + static_cast<std::ptrdiff_t>(budget_.limit() / 32 / budget_.worker_count());
  if (refused == 0) return;
  budget_.refusals += refused;
  warnings_.warn(loop_.now().steady,
                 std::format("buffer_memory is full: the callers that hold most lost {} of their "
                             "requests and connections",
                             with_commas(refused)));
}

// A use is dropped whole, so it may cover other callers' excess too. The callers with the largest
// excess go first.
std::size_t MemoryGuard::refuse_largest(std::vector<MemoryUse> uses, MemoryByCaller excess) const {
  std::erase_if(uses, [&](const MemoryUse& use) { return !excess.contains(use.caller); });
  std::ranges::sort(uses, {}, [&, now = loop_.now().steady](const MemoryUse& use) {
    return std::pair(-static_cast<std::ptrdiff_t>(excess.at(use.caller)), refusal_order(use, now));
  });
  std::size_t all_left = std::ranges::fold_left(excess | std::views::values, 0UZ, std::plus());
  std::size_t refused = 0;
  for (const MemoryUse& use : uses) {
    std::size_t& left = excess[use.caller];
    if (left == 0 || all_left == 0) continue;
    left -= std::min(left, use.bytes());
    all_left -= std::min(all_left, use.bytes());
    use.owner->shed_memory(use.stream);
    ++refused;
  }
  return refused;
}

}  // namespace penstock::net
