// The part of Gateway that ends a process: at a stop, or when a newer one takes its place.

#include "base/log.hpp"
#include "server/gateway.hpp"
#include "server/service_manager.hpp"

namespace penstock::server {
namespace {

// How long to wait once requests are cut off: for their costs to reach the store, and then for an
// older process's last save, before which this one can save nothing.
constexpr Duration settling_timeout = std::chrono::seconds(1);
constexpr Duration state_file_timeout = std::chrono::seconds(20);

}  // namespace

// The new process

void Gateway::take_over() {
  stage_ = Stage::taking_over;
  stores_.has_predecessor = true;
  const auto serve = [this] {
    log::info("took over from process {}", predecessor_->id());
    if (predecessor_->has_store() != (store_ != nullptr)) {
      log::warn("store has been {}, so the limits that it counts start afresh",
                store_ ? "added" : "removed");
    }
    start_serving();
    if (admin_) admin_->start();
    if (is_stopping_) stop_serving();
    if (skips_waiting_) stop_without_waiting();
  };
  predecessor_->take_over(
      {.on_taken_over = [this, serve] { loop_.post(serve); },
       .on_state_file_closed =
           [this](bool is_complete) { maintenance_.on_state_file_closed(is_complete); },
       .on_gone = [this] { loop_.post([this] { on_predecessor_gone(); }); }});
}

void Gateway::on_predecessor_gone() {
  if (stage_ == Stage::taking_over) {
    if (is_stopping_) return loop_.stop();
    throw std::runtime_error("the process to take over from has gone");
  }
  stores_.has_predecessor = false;
  log::info("process {} has ended", predecessor_->id());
  exit_if_drained();
}

// The old process

void Gateway::upgrade(const handover::CommandLine& command) {
  std::optional<std::string> blocker = handover::find_upgrade_blocker();
  if (stage_ < Stage::serving) blocker = "the gateway is still starting";
  if (is_upgrading()) blocker = "one is under way";
  if (is_replaced()) blocker = "this process has been replaced";
  if (is_stopping_) blocker = "the gateway is stopping";
  if (blocker) return log::warn("declining the upgrade: {}", *blocker);

  log::info("upgrading: starting {}", command.path);
  try {
    successor_ = handover::Successor::start(loop_, command,
                                            {listen_sockets_, maintenance_.registry(), stores_,
                                             maintenance_.state_dir(), store_ != nullptr},
                                            *this);
  } catch (const std::runtime_error& error) {
    on_upgrade_failed(error.what());
  }
}

void Gateway::on_upgrade_failed(const std::string& reason) {
  successor_ = nullptr;
  log::error("the upgrade failed: {}{}", reason, is_stopping_ ? "" : "; this process serves on");
}

void Gateway::on_taken_over(pid_t id) {
  stage_ = Stage::replaced;
  notify_replaced_by(id);
  log::info("process {} has taken over; finishing the requests under way", id);
  maintenance_.close_state_file(
      [this, post = loop_.weak_poster(), done = delay_exit()](bool is_complete) {
        post([this, is_complete] { successor_->send_state_file_closed(is_complete); });
        done();
      });
  if (admin_) admin_->drain(delay_exit());
  drain(net::Drain::upgrade);
}

// Both processes

void Gateway::stop() {
  if (std::exchange(is_stopping_, true)) return;
  log::info("stopping");
  if (predecessor_ && stage_ == Stage::fetching_keys) return loop_.stop();
  if (stage_ == Stage::taking_over) return predecessor_->give_up();
  is_replaced() ? drain(net::Drain::stop) : stop_serving();
}

void Gateway::stop_without_waiting() {
  if (stage_ == Stage::fetching_keys) return loop_.stop();
  is_stopping_ = skips_waiting_ = true;
  // The counters may be on their way here already, and then this is called again.
  if (stage_ == Stage::taking_over || has_cut_off_requests_) return;
  log::info("cutting off the requests under way");
  shutdown_delay_.clear();
  drain(net::Drain::stop);
  cut_off_requests();
}

void Gateway::stop_serving() {
  if (is_upgrading()) successor_->cancel("the gateway is stopping");
  if (admin_) admin_->set_ready(false);
  notify_stopping();
  const Duration delay = config_->settings.timeouts.shutdown_delay;
  delay > Duration::zero() ? shutdown_delay_.set(delay) : drain(net::Drain::stop);
}

void Gateway::drain(net::Drain reason) {
  if (has_cut_off_requests_) return;
  const config::Timeouts& timeouts = config_->settings.timeouts;
  drain_deadline_.set(reason == net::Drain::stop ? timeouts.drain : timeouts.drain_after_upgrade);
  if (reason == net::Drain::stop && predecessor_) predecessor_->ask_to_stop();
  const auto drain_worker = [reason](Worker& worker, std::function<void()> done) {
    worker.drain(reason, std::move(done));
  };
  close_listeners(drain_worker, [this] { on_workers_drained(); });
}

// Each worker is given its steps in the order of these calls.
void Gateway::close_listeners(const WorkerStep& step, const std::function<void()>& then) {
  listeners_->close([this, step, then] { on_every_worker(step, then); });
}

void Gateway::on_workers_drained() {
  are_workers_drained_ = true;
  exit_if_drained();
}

std::function<void()> Gateway::delay_exit() {
  ++others_draining_;
  return [this, post = loop_.weak_poster()] {
    post([this] {
      --others_draining_;
      exit_if_drained();
    });
  };
}

// An older process needs this one for as long as it has requests.
void Gateway::exit_if_drained() {
  if (!are_workers_drained_ || others_draining_ > 0 || stores_.has_predecessor) return;
  is_replaced() ? successor_->close([this] { loop_.stop(); }) : loop_.stop();
}

void Gateway::on_drain_timeout() {
  if (!has_cut_off_requests_) {
    log::warn("cutting off the requests that outlasted the drain timeout");
    return cut_off_requests();
  }
  if (!maintenance_.awaits_state_file()) return loop_.stop();
  if (!std::exchange(has_awaited_state_file_, true)) {
    log::warn("waiting for process {} to close the state file", predecessor_->id());
    return drain_deadline_.set(state_file_timeout);
  }
  log::error("process {} still has the state file, so the counts since the upgrade are lost",
             predecessor_->id());
  loop_.stop();
}

void Gateway::cut_off_requests() {
  has_cut_off_requests_ = true;
  // The store, or the newest process, has yet to be told what they cost. It may not be answering.
  drain_deadline_.set(settling_timeout);
  // In two steps, or a slot that one worker frees could go to another's waiter, and be charged.
  close_listeners(&Worker::stop_admitting, [this] {
    if (predecessor_) predecessor_->ask_to_abort_requests();
    on_every_worker(&Worker::cut_off, [this] { on_workers_drained(); });
  });
}

}  // namespace penstock::server
