#pragma once

#include <functional>

#include "net/loop.hpp"

namespace penstock::net {

// Looks at a condition now and at each tick, and calls back once when it holds.
class Poller {
 public:
  Poller(Loop& loop, std::function<bool()> condition, std::function<void()> then)
      : condition_(std::move(condition)), then_(std::move(then)), next_(loop, [this] { look(); }) {
    look();
  }

 private:
  void look() { condition_() ? then_() : next_.set(Duration::zero()); }

  std::function<bool()> condition_;
  std::function<void()> then_;
  Deadline next_;
};

}  // namespace penstock::net
