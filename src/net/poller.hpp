#pragma once

#include <functional>

#include "net/events.hpp"

namespace penstock::net {

// Checks a condition now and after each interval, and calls back once when it is true.
class Poller {
 public:
  Poller(Loop& loop, std::move_only_function<bool()> condition, Callback then,
         Duration interval = Loop::tick)
      : loop_(loop),
        condition_(std::move(condition)),
        then_(std::move(then)),
        interval_(interval),
        next_(loop, [this] { check(); }) {
    check();
  }

 private:
  void check() { condition_() ? then_() : next_.set(loop_.now().steady + interval_); }

  Loop& loop_;
  std::move_only_function<bool()> condition_;
  Callback then_;
  Duration interval_;
  Timer next_;
};

}  // namespace penstock::net
