// The part of Gateway that ends a process: at a stop, or when a newer one takes its place.

#include "base/log.hpp"
#include "server/gateway.hpp"
#include "server/service_manager.hpp"

namespace penstock::server {
namespace {

// Once requests are cut off: for their costs to be heard of, and then for an older process's last
// save, before which this one can save nothing.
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
           [this](bool is_whole) { maintenance_.on_state_file_closed(is_whole); },
       .on_gone = [this] { loop_.post([this] { on_predecessor_gone(); }); }});
}

void Gateway::on_predecessor_gone() {
  if (stage_ == Stage::taking_over) {
    if (is_stopping_) return loop_.stop();
    throw std::runtime_error("the process to take over from has gone");
  }
  stores_.has_predecessor = false;
  log::info("process {} has ended", predecessor_->id());
  end_if_drained();
}

// The old process

void Gateway::upgrade(const handover::Command& command) {
  std::optional<std::string> obstacle = handover::find_obstacle();
  if (stage_ < Stage::serving) obstacle = "the gateway is still starting";
  if (is_upgrading()) obstacle = "one is under way";
  if (is_replaced()) obstacle = "this process has been replaced";
  if (is_stopping_) obstacle = "the gateway is stopping";
  if (obstacle) return log::warn("declining the upgrade: {}", *obstacle);

  log::info("upgrading: starting {}", command.path);
  try {
    successor_ = handover::Successor::start(
        loop_, command,
        {listeners_, maintenance_.registry(), stores_, maintenance_.state_dir(), store_ != nullptr},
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
      [this, post = loop_.weak_poster(), done = hold_end()](bool is_whole) {
        post([this, is_whole] { successor_->note_state_file_closed(is_whole); });
        done();
      });
  if (admin_) admin_->drain(hold_end());
  drain(net::Drain::upgrade);
}

// Either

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
  delay_.clear();
  drain(net::Drain::stop);
  cut_off_requests();
}

void Gateway::stop_serving() {
  if (is_upgrading()) successor_->cancel("the gateway is stopping");
  if (admin_) admin_->set_ready(false);
  notify_stopping();
  const Duration delay = config_->settings.timeouts.shutdown_delay;
  delay > Duration::zero() ? delay_.set(delay) : drain(net::Drain::stop);
}

void Gateway::drain(net::Drain reason) {
  if (has_cut_off_requests_) return;
  const config::Timeouts& timeouts = config_->settings.timeouts;
  drain_limit_.set(reason == net::Drain::stop ? timeouts.drain : timeouts.drain_after_upgrade);
  if (reason == net::Drain::stop && predecessor_) predecessor_->ask_to_stop();
  const auto drain_worker = [reason](Worker& worker, std::function<void()> done) {
    worker.drain(reason, std::move(done));
  };
  close_listeners(drain_worker, [this] { on_workers_drained(); });
}

// Each worker is given its steps in the order of these calls.
void Gateway::close_listeners(const WorkerStep& step, const std::function<void()>& then) {
  front_door_->close([this, step, then] { on_every_worker(step, then); });
}

void Gateway::on_workers_drained() {
  are_workers_drained_ = true;
  end_if_drained();
}

std::function<void()> Gateway::hold_end() {
  ++others_draining_;
  return [this, post = loop_.weak_poster()] {
    post([this] {
      --others_draining_;
      end_if_drained();
    });
  };
}

// An older process needs this one for as long as it has requests.
void Gateway::end_if_drained() {
  if (are_workers_drained_ && others_draining_ == 0 && !stores_.has_predecessor) end();
}

void Gateway::on_drain_timeout() {
  if (!has_cut_off_requests_) {
    log::warn("cutting off the requests that outlasted the drain timeout");
    return cut_off_requests();
  }
  if (!maintenance_.awaits_state_file()) return loop_.stop();
  if (!std::exchange(has_awaited_state_file_, true)) {
    log::warn("waiting for process {} to close the state file", predecessor_->id());
    return drain_limit_.set(state_file_timeout);
  }
  log::error("process {} still has the state file, so the counts since the upgrade are lost",
             predecessor_->id());
  loop_.stop();
}

void Gateway::cut_off_requests() {
  has_cut_off_requests_ = true;
  // The store, or the newest process, has yet to hear what they cost. It may not be answering.
  drain_limit_.set(settling_timeout);
  // In two steps, or a slot that one worker frees could go to another's waiter, and be charged.
  close_listeners(&Worker::stop_admitting, [this] {
    if (predecessor_) predecessor_->ask_to_cut_off();
    on_every_worker(&Worker::cut_off, [this] { on_workers_drained(); });
  });
}

void Gateway::end() {
  is_replaced() ? successor_->close([this] { loop_.stop(); }) : loop_.stop();
}

}  // namespace penstock::server
