#include "simulate/timeline.hpp"

#include <cassert>
#include <initializer_list>

namespace penstock::simulate {

Duration next_round_length(Duration length) {
  using namespace std::chrono_literals;
  for (const Duration round :
       std::initializer_list<Duration>{1s, 5s, 10s, 30s, 1min, 5min, 10min, 30min, 1h, 3h, 6h}) {
    if (round > length) return round;
  }
  return 2 * length;
}

Timeline::Timeline(WallTime first) : start_(first - first.time_since_epoch() % width_) {}

Bar& Timeline::at(WallTime time) {
  assert(time >= start_);
  while (time - start_ >= width_ * std::int64_t{max_bars}) widen();
  const std::size_t index = (time - start_) / width_;
  if (index >= bars_.size()) bars_.resize(index + 1);
  return bars_[index];
}

void Timeline::widen() {
  const Duration width = next_round_length(width_);
  const WallTime start = start_ - start_.time_since_epoch() % width;
  std::vector<Bar> bars;
  for (WallTime time = start_; const Bar& bar : bars_) {
    bars.resize((time - start) / width + 1);
    bars.back().admitted += bar.admitted;
    bars.back().refused += bar.refused;
    time += width_;
  }
  width_ = width;
  start_ = start;
  bars_ = std::move(bars);
}

}  // namespace penstock::simulate
