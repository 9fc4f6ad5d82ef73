#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

namespace penstock {

// Returns a function to be called `count` times, from any threads. The last call runs `then`.
inline std::function<void()> countdown(std::size_t count, std::function<void()> then) {
  return [left = std::make_shared<std::atomic<std::size_t>>(count), then = std::move(then)] {
    if (--*left == 0) then();
  };
}

}  // namespace penstock
