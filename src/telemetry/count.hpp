#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <ranges>
#include <vector>

#include "base/time.hpp"

// Numbers that one worker writes and any thread reads, so that counting takes no lock.
namespace penstock::telemetry {

class Count {
 public:
  void add(std::uint64_t amount = 1) { value_.store(get() + amount, std::memory_order_relaxed); }
  std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

struct Histogram {
  using Microseconds = std::chrono::microseconds;

  // The buckets' upper bounds, in microseconds. One more bucket takes the rest.
  static constexpr auto bounds = std::to_array<Microseconds::rep>(
      {1'000, 2'500, 5'000, 10'000, 25'000, 50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000,
       5'000'000, 10'000'000, 30'000'000, 60'000'000});

  void add(Duration duration) {
    const auto length = std::chrono::duration_cast<Microseconds>(duration).count();
    const auto fits = [&](Microseconds::rep bound) { return length <= bound; };
    buckets[std::ranges::find_if(bounds, fits) - bounds.begin()].add();
    microseconds.add(length);
  }

  void add(const Histogram& other) {
    for (auto&& [sum, bucket] : std::views::zip(buckets, other.buckets)) sum.add(bucket.get());
    microseconds.add(other.microseconds.get());
  }

  std::array<Count, bounds.size() + 1> buckets;
  Count microseconds;
};

// One `Part` for each worker, made when that worker first needs it: of thousands of routes, most
// are idle.
template <class Part>
class PerWorker {
 public:
  explicit PerWorker(std::size_t workers) : parts_(workers) {}
  PerWorker(const PerWorker&) = delete;
  ~PerWorker() {
    for (const auto& part : parts_) delete part.load();
  }

  // Only that worker may call it.
  Part& local(std::size_t worker) {
    if (parts_[worker].load(std::memory_order_relaxed) == nullptr) parts_[worker] = new Part;
    return *parts_[worker].load(std::memory_order_relaxed);
  }

  void for_each(auto callback) const {
    for (const auto& slot : parts_) {
      if (Part* const part = slot.load()) callback(*part);
    }
  }

  // Adds up the Count that `select` picks from each part.
  std::uint64_t total(auto select) const {
    std::uint64_t sum = 0;
    for_each([&](const Part& part) { sum += std::invoke(select, part).get(); });
    return sum;
  }

 private:
  std::vector<std::atomic<Part*>> parts_;
};

}  // namespace penstock::telemetry
