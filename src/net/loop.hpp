#pragma once

#include <atomic>
#include <cassert>
#include <cstdlib>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "base/buffer.hpp"
#include "base/list.hpp"
#include "base/time.hpp"

namespace boost::asio {
class io_context;
}

namespace penstock::net {

class Loop;
class LoopOwned;
class MemoryBudget;

using Callback = std::move_only_function<void()>;

// Memory that a LoopOwned object uses for one caller, and can free.
struct MemoryUse {
  LoopOwned* owner;
  // An IpAddress::caller_id(); 0 if there is no caller, as for an idle upstream connection.
  std::uint64_t caller = 0;
  // The constant overhead, and the data that is buffered.
  std::size_t fixed = 0;
  std::size_t buffered = 0;
  SteadyTime since;
  // For one stream of an HTTP/2 connection.
  std::int32_t stream = 0;

  std::size_t bytes() const { return fixed + buffered; }
};

// Deferred work on a loop. Destroying it cancels it.
class Task : public Link<> {
 public:
  template <auto method, class Object>
  static Task of(Object* object) {
    return Task(object, [](void* erased) { (static_cast<Object*>(erased)->*method)(); });
  }

  void operator()() const { run_(object_); }

 private:
  Task(void* object, void (*run)(void*)) : object_(object), run_(run) {}

  void* object_;
  void (*run_)(void*);
};

// An object that its loop owns, such as a connection's session. It is made with `new`, and ends
// itself with destroy_later(), which is safe from anywhere: it is destroyed after the current
// event.
class LoopOwned : public Link<LoopOwned> {
 public:
  explicit LoopOwned(Loop& loop);
  LoopOwned(const LoopOwned&) = delete;
  virtual ~LoopOwned() = default;

  void destroy_later();
  Loop& loop() const { return loop_; }

  virtual void list_memory_use(std::vector<MemoryUse>& /*uses*/) {}
  // Frees a listed use by ending its stream, or the whole object for 0. That may have ended since
  // it was listed, within the same event.
  virtual void shed_memory(std::int32_t /*stream*/) {}

 private:
  Loop& loop_;
};

// A timeout that is cheap enough to reset on every read: setting it stores one integer, and the
// loop scans all of them at each tick.
class Deadline {
 public:
  Deadline(Loop& loop, Callback on_expiry);
  Deadline(const Deadline&) = delete;
  ~Deadline();

  void set(Duration from_now);
  void clear();

 private:
  friend Loop;

  Loop& loop_;
  std::size_t slot_;
  Callback on_expiry_;
};

// One thread's event loop, and what the objects on it share. Only post() and stop() may be called
// from other threads.
class Loop {
 public:
  static constexpr Duration tick = std::chrono::milliseconds(50);
  static constexpr std::size_t read_size = 128 * 1024;

  Loop();
  ~Loop();

  void run();
  // For setting up, before run().
  void run_until(const std::function<bool()>& is_done);
  void stop();
  void post(Callback work);
  // post(), for a thread that may outlive the loop; work that comes too late is dropped.
  std::function<void(Callback)> weak_poster() const;

  // Runs the task after the current event. A task that is deferred several times runs once.
  void defer(Task& task) {
    assert(is_usable_here());
    task.unlink();
    deferred_.push_back(task);
  }
  // Runs the task after all the events that are ready now.
  void defer_to_next_turn(Task& task) { add_to_next_turn(next_turn_, task); }

  // Runs the task last in that turn. Writes cost a tenth less back to back than they do between
  // requests, where the kernel's code and ours keep pushing each other out of the processor's
  // cache.
  void defer_write(Task& task) { add_to_next_turn(writes_, task); }

  // Runs the task once a whole tick has passed without another call for it.
  void defer_until_quiet(Task& task) {
    task.unlink();
    quiet_this_tick_.push_back(task);
  }

  // When the current event began.
  const Instant& now() const { return now_; }

  // Whether the current event has used up its time slice. It reads the clock.
  bool is_turn_over() const {
    return std::chrono::steady_clock::now() - now_.steady > std::chrono::milliseconds(1);
  }

  BufferPool& buffers() { return buffers_; }
  // Every socket reads into the one buffer, which so stays in the processor's cache, and TLS
  // decrypts into the other. Their contents last for one event.
  std::span<char> read_buffer() {
    return {scratch_.get(), is_short_of_memory_ ? read_size / 8 : read_size};
  }
  std::span<char> plaintext_buffer() { return {scratch_.get() + read_size, 2 * read_size}; }

  // With no budget, there is always room.
  bool has_room_for(std::size_t bytes) const;
  // For optional uses, which must not take memory that others need.
  bool has_memory_to_spare(std::size_t bytes) const;
  bool is_short_of_memory() const { return is_short_of_memory_; }
  // `on_changed` runs after each event that moves the thread's counted memory by more than `step`.
  void watch_memory(const MemoryBudget* budget, Callback on_changed);
  void set_memory_state(std::size_t step, bool is_short);
  std::vector<MemoryUse> list_memory_use();

  // The number of outgoing connections that exist on this loop.
  std::size_t outgoing_connections = 0;

  // Every event from Asio must be handled through this.
  void handle_event(auto&& handler) {
    assert(is_usable_here());
    read_clock();
    handler();
    run_deferred();
    if (std::abs(counted_memory - memory_seen_) > memory_step_ && on_memory_changed_) [[unlikely]]
      on_memory_changed_();
  }
  // Runs the deferred tasks, and destroys the objects that called destroy_later().
  void run_deferred();
  boost::asio::io_context& context();

 private:
  friend LoopOwned;
  friend Deadline;
  struct Asio;

  // Before and after run(), any thread may set the loop up or tear it down.
  bool is_usable_here() const {
    const std::thread::id running = thread_.load(std::memory_order_relaxed);
    return running == std::thread::id() || running == std::this_thread::get_id();
  }
  void add_to_next_turn(List<Task>& tasks, Task& task) {
    assert(is_usable_here());
    if (task.is_linked()) return;
    tasks.push_back(task);
    if (!next_turn_posted_) post_next_turn();
  }
  void read_clock();
  void post_next_turn();
  void run_each(List<Task>& tasks);
  void schedule_tick();
  void expire_deadlines(SteadyTime up_to);

  std::atomic<std::thread::id> thread_;
  std::unique_ptr<Asio> asio_;
  Instant now_ = Instant::now();
  BufferPool buffers_;
  std::unique_ptr<char[]> scratch_;

  const MemoryBudget* budget_ = nullptr;
  Callback on_memory_changed_;
  std::ptrdiff_t memory_seen_ = 0;
  std::ptrdiff_t memory_step_ = std::numeric_limits<std::ptrdiff_t>::max();
  bool is_short_of_memory_ = false;

  List<Task> deferred_;
  List<Task> next_turn_;
  List<Task> writes_;
  bool next_turn_posted_ = false;
  List<Task> quiet_this_tick_;
  List<Task> quiet_last_tick_;
  List<LoopOwned, LoopOwned> owned_;
  List<LoopOwned, LoopOwned> to_destroy_;

  // The times are stored apart, so that a tick scans one compact array.
  std::vector<SteadyTime> deadline_times_;
  std::vector<Deadline*> deadlines_;
  std::vector<std::size_t> free_deadline_slots_;
};

inline void Deadline::set(Duration from_now) {
  assert(loop_.is_usable_here());
  loop_.deadline_times_[slot_] = loop_.now_.steady + from_now;
}

inline void Deadline::clear() { loop_.deadline_times_[slot_] = SteadyTime::max(); }

}  // namespace penstock::net
