#include "net/loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cassert>
#include <mutex>

#include "net/memory_budget.hpp"

namespace penstock::net {

namespace asio = boost::asio;

struct Loop::Asio {
  struct WeakRef {
    std::mutex mutex;
    Loop* loop = nullptr;
  };

  // One thread does all the I/O, so the reactor needs no locks; posts from others stay safe.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::steady_timer ticker{context};
  std::shared_ptr<WeakRef> weak_ref = std::make_shared<WeakRef>();
};

Loop::Loop()
    : asio_(std::make_unique<Asio>()),
      scratch_(std::make_unique_for_overwrite<char[]>(3 * read_size)) {
  asio_->weak_ref->loop = this;
  schedule_tick();
}

Loop::~Loop() {
  {
    const std::lock_guard lock(asio_->weak_ref->mutex);
    asio_->weak_ref->loop = nullptr;
  }
  while (!owned_.empty() || !to_destroy_.empty()) {
    to_destroy_.splice(to_destroy_.end(), owned_);
    delete &to_destroy_.front();
  }
  // Posted work that never ran may own objects whose destructors need the rest of the loop.
  asio_.reset();
}

asio::io_context& Loop::context() { return asio_->context; }

void Loop::run() {
  thread_ = std::this_thread::get_id();
  handle_event([] {});
  asio_->context.run();
  thread_ = std::thread::id();
}

void Loop::run_until(const std::function<bool()>& is_done) {
  while (!is_done()) asio_->context.run_one();
}

void Loop::stop() { asio_->context.stop(); }

void Loop::post(Callback work) {
  asio::post(asio_->context, [this, work = std::move(work)] mutable { handle_event(work); });
}

std::function<void(Callback)> Loop::weak_poster() const {
  return [weak_ref = asio_->weak_ref](Callback work) {
    const std::lock_guard lock(weak_ref->mutex);
    if (weak_ref->loop != nullptr) weak_ref->loop->post(std::move(work));
  };
}

void Loop::post_next_turn() {
  next_turn_posted_ = true;
  asio::post(asio_->context, [this] {
    run_each(next_turn_);
    while (!writes_.empty()) {
      deferred_.splice(deferred_.end(), writes_);
      run_deferred();
    }
    next_turn_posted_ = false;
    if (!next_turn_.empty()) post_next_turn();
  });
}

// Tasks that join the list meanwhile stay for the next time.
void Loop::run_each(List<Task>& tasks) {
  List<Task> due;
  due.swap(tasks);
  while (!due.empty()) {
    const Task& task = due.front();
    due.pop_front();
    handle_event(task);
  }
}

// The wall clock is read once a tick, and follows the steady one in between.
void Loop::read_clock() { now_ = now_ + (std::chrono::steady_clock::now() - now_.steady); }

void Loop::run_deferred() {
  while (!deferred_.empty() || !to_destroy_.empty()) {
    if (deferred_.empty()) {
      delete &to_destroy_.front();
    } else {
      const Task& task = deferred_.front();
      deferred_.pop_front();
      task();
    }
  }
}

bool Loop::has_room_for(std::size_t bytes) const {
  return budget_ == nullptr || budget_->total() + bytes <= budget_->pause_level();
}

bool Loop::has_memory_to_spare(std::size_t bytes) const {
  return budget_ == nullptr || budget_->total() + bytes <= budget_->spare_level();
}

void Loop::watch_memory(const MemoryBudget* budget, Callback on_changed) {
  budget_ = budget;
  on_memory_changed_ = std::move(on_changed);
}

void Loop::set_memory_state(std::size_t step, bool is_short) {
  memory_seen_ = counted_memory;
  memory_step_ = static_cast<std::ptrdiff_t>(step);
  is_short_of_memory_ = is_short;
}

std::vector<MemoryUse> Loop::list_memory_use() {
  std::vector<MemoryUse> uses;
  for (LoopOwned& object : owned_) object.list_memory_use(uses);
  return uses;
}

void Loop::schedule_tick() {
  asio_->ticker.expires_after(tick);
  asio_->ticker.async_wait([this](const boost::system::error_code& error) {
    if (error) return;
    // The sockets were polled when the tick fell due, and a slow event may have run since. Going
    // by the clock would time out a peer whose answer is waiting to be read.
    const SteadyTime due = asio_->ticker.expiry();
    schedule_tick();
    now_ = Instant::now();
    run_each(quiet_last_tick_);
    quiet_last_tick_.swap(quiet_this_tick_);
    expire_deadlines(due);
  });
}

void Loop::expire_deadlines(SteadyTime up_to) {
  // By index, since a callback may add deadlines.
  for (std::size_t slot = 0; slot < deadline_times_.size(); ++slot) {
    if (deadline_times_[slot] > up_to) continue;
    deadline_times_[slot] = SteadyTime::max();
    // The callback is moved out while it runs, since it may destroy its deadline. A new one that
    // has taken the slot by then has a callback of its own.
    Callback on_expiry = std::exchange(deadlines_[slot]->on_expiry_, nullptr);
    handle_event(on_expiry);
    Deadline* const deadline = deadlines_[slot];
    if (deadline != nullptr && !deadline->on_expiry_) deadline->on_expiry_ = std::move(on_expiry);
  }
}

LoopOwned::LoopOwned(Loop& loop) : loop_(loop) { loop.owned_.push_back(*this); }

void LoopOwned::destroy_later() {
  assert(loop_.is_usable_here());
  unlink();
  loop_.to_destroy_.push_back(*this);
}

Deadline::Deadline(Loop& loop, Callback on_expiry) : loop_(loop), on_expiry_(std::move(on_expiry)) {
  if (loop.free_deadline_slots_.empty()) {
    slot_ = loop.deadline_times_.size();
    loop.deadline_times_.push_back(SteadyTime::max());
    loop.deadlines_.emplace_back();
  } else {
    slot_ = loop.free_deadline_slots_.back();
    loop.free_deadline_slots_.pop_back();
  }
  loop.deadlines_[slot_] = this;
}

Deadline::~Deadline() {
  clear();
  loop_.deadlines_[slot_] = nullptr;
  loop_.free_deadline_slots_.push_back(slot_);
}

}  // namespace penstock::net
