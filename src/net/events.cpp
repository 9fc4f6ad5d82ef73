#include "net/events.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

// These compile only after Asio's public headers.
#include <boost/asio/detail/reactor.hpp>
#include <boost/asio/detail/reactor_op.hpp>

namespace penstock::net {

namespace asio = boost::asio;
using boost::system::error_code;

// Asio's sockets spend a system call on every wait: async_read_some() first tries a read that
// finds nothing, and async_wait() calls epoll_ctl(). An operation handed straight to its reactor
// needs neither, and no buffer while it waits. This class is the only use of Asio's internals.
//
// A cancelled operation is still completed later, so a registration deletes itself.
class Readiness::Registration {
  using Reactor = asio::detail::reactor;

 public:
  Registration(Loop& loop, int descriptor, Handler& handler)
      : loop_(loop), handler_(&handler), descriptor_(descriptor) {}

  bool start() {
    if (reactor_.register_descriptor(descriptor_, reactor_data_) != 0) return false;
    submit(read_, Reactor::read_op);
    return true;
  }

  void await_writable() { submit(write_, Reactor::write_op); }

  void stop(bool is_shared) {
    handler_ = nullptr;
    reactor_.deregister_descriptor(descriptor_, reactor_data_, /*closing=*/!is_shared);
    reactor_.cleanup_descriptor_data(reactor_data_);
    delete_if_unused();
  }

 private:
  struct Wait : asio::detail::reactor_op {
    explicit Wait(Registration& owner) : reactor_op({}, &perform, &complete), registration(owner) {}

    // "Exhausted" makes the reactor hold the next wait until epoll reports a change.
    static status perform(reactor_op* base) {
      return static_cast<Wait*>(base)->is_new ? not_done : done_and_exhausted;
    }

    static void complete(void* scheduler, asio::detail::operation* base,
                         const error_code& /*error*/, std::size_t /*bytes*/) {
      auto& wait = *static_cast<Wait*>(base);
      wait.pending = false;
      if (scheduler == nullptr || wait.registration.handler_ == nullptr) {
        wait.registration.delete_if_unused();
      } else {
        wait.registration.report(wait);
      }
    }

    Registration& registration;
    bool pending = false;
    // The reactor takes a new descriptor for ready; epoll will say whether it is.
    bool is_new = true;
  };

  void submit(Wait& wait, int direction) {
    if (std::exchange(wait.pending, true)) return;
    reactor_.start_op(direction, descriptor_, reactor_data_, &wait, /*is_continuation=*/true,
                      /*allow_speculative=*/true);
    wait.is_new = false;
  }

  // The handler may stop this registration, so nothing of it is touched afterwards.
  void report(const Wait& wait) {
    Handler& handler = *handler_;
    if (&wait == &read_) {
      submit(read_, Reactor::read_op);
      loop_.handle_event([&] { handler.on_readable(); });
    } else {
      loop_.handle_event([&] { handler.on_writable(); });
    }
  }

  void delete_if_unused() {
    if (handler_ == nullptr && !read_.pending && !write_.pending) delete this;
  }

  Loop& loop_;
  Handler* handler_;
  int descriptor_;
  Reactor& reactor_ = asio::use_service<Reactor>(loop_.context());
  Reactor::per_descriptor_data reactor_data_{};
  Wait read_{*this};
  Wait write_{*this};
};

bool Readiness::start(Loop& loop, int descriptor, Handler& handler) {
  registration_ = new Registration(loop, descriptor, handler);
  return registration_->start();
}

void Readiness::await_writable() { registration_->await_writable(); }

void Readiness::stop(bool is_shared) {
  if (registration_ != nullptr) std::exchange(registration_, nullptr)->stop(is_shared);
}

struct Timer::State {
  Loop& loop;
  Callback on_expiry;
  asio::steady_timer timer{loop.context()};
  // Identifies the current wait, so that a replaced one is ignored even if it had already expired.
  std::uint64_t generation = 0;
  SteadyTime due = SteadyTime::max();
};

Timer::Timer(Loop& loop, Callback on_expiry) : state_(new State{loop, std::move(on_expiry)}) {}

void Timer::set(SteadyTime when) {
  state_->timer.expires_at(state_->due = when);
  state_->timer.async_wait(
      [weak = std::weak_ptr(state_), generation = ++state_->generation](const error_code&) {
        const std::shared_ptr<State> state = weak.lock();
        if (!state || state->generation != generation) return;
        state->due = SteadyTime::max();
        state->loop.handle_event(state->on_expiry);
      });
}

void Timer::set_no_later_than(SteadyTime when) {
  if (when < state_->due) set(when);
}

void Timer::cancel() {
  state_->due = SteadyTime::max();
  ++state_->generation;
  state_->timer.cancel();
}

struct Signals::State {
  Loop& loop;
  std::move_only_function<void(int)> on_signal;
  asio::signal_set signals{loop.context()};

  void await() {
    signals.async_wait([this](const error_code& error, int number) {
      if (error) return;
      await();
      loop.handle_event([&] { on_signal(number); });
    });
  }
};

Signals::Signals(Loop& loop, std::initializer_list<int> numbers,
                 std::move_only_function<void(int)> on_signal)
    : state_(new State{loop, std::move(on_signal)}) {
  for (const int number : numbers) state_->signals.add(number);
  state_->await();
}

Signals::~Signals() = default;

}  // namespace penstock::net
