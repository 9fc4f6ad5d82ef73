#pragma once

#include <functional>
#include <initializer_list>
#include <memory>

#include "net/loop.hpp"

// Things outside the loop that wake it. Each stops calling back once it is destroyed.
namespace penstock::net {

// Reports when a descriptor becomes ready. It is edge-triggered: a reader that leaves bytes unread
// is not called again until more arrive.
class Readiness {
 public:
  class Handler {
   public:
    virtual void on_readable() = 0;
    virtual void on_writable() {}

   protected:
    ~Handler() = default;
  };

  Readiness() = default;
  Readiness(const Readiness&) = delete;
  ~Readiness() { stop(); }

  // False if the kernel will watch no more descriptors.
  [[nodiscard]] bool start(Loop& loop, int descriptor, Handler& handler);
  // Asks for one call of on_writable().
  void await_writable();
  // Must come just before the descriptor is closed. If another process has the socket too, closing
  // does not end the kernel's watch, and that takes a system call of its own.
  void stop(bool is_shared = false);

 private:
  class Registration;
  Registration* registration_ = nullptr;
};

// For waits that must end on time, where a Deadline may be a tick late.
class Timer {
 public:
  Timer(Loop& loop, Callback on_expiry);

  void set(SteadyTime when);
  // Leaves it alone if it is set for earlier, which saves a system call.
  void set_no_later_than(SteadyTime when);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Signals {
 public:
  Signals(Loop& loop, std::initializer_list<int> numbers,
          std::move_only_function<void(int)> on_signal);
  ~Signals();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::net
