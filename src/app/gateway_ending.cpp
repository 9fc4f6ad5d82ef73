// The part of Gateway that ends a process: at a stop, or when a newer one takes its place.

#include "app/gateway.hpp"
#include "app/service_manager.hpp"
#include "base/log.hpp"

namespace penstock::app {

// The new process

void Gateway::take_over() {
  stores_.has_predecessor = true;
  const auto serve = [this] {
    log::info("took over from process {}", predecessor_->id());
    start_serving();
    if (admin_) admin_->start();
  };
  predecessor_->take_over(
      {.on_taken_over = [this, serve] { loop_.post(serve); },
       .on_state_file_closed =
           [this](bool is_whole) { bookkeeper_.on_state_file_closed(is_whole); },
       .on_gone = [this] { loop_.post([this] { on_predecessor_gone(); }); }});
}

void Gateway::on_predecessor_gone() {
  if (!is_serving_) throw std::runtime_error("the process to take over from has gone");
  stores_.has_predecessor = false;
  log::info("process {} has ended", predecessor_->id());
  end_if_drained();
}

// The old process

void Gateway::upgrade(const handover::Command& command) {
  std::optional<std::string> obstacle = handover::find_obstacle();
  if (!is_serving_) obstacle = "the gateway is still starting";
  if (is_upgrading())
    obstacle = is_replaced_ ? "this process has been replaced" : "one is under way";
  if (is_stopping_) obstacle = "the gateway is stopping";
  if (obstacle) return log::warn("declining the upgrade: {}", *obstacle);

  log::info("upgrading: starting {}", command.path);
  try {
    successor_ = handover::Successor::start(
        loop_, command, {listeners_, bookkeeper_.registry(), stores_, bookkeeper_.state_dir()},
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
  is_replaced_ = true;
  notify_replaced_by(id);
  log::info("process {} has taken over; finishing the requests under way", id);
  is_closing_state_file_ = true;
  bookkeeper_.close_state_file([this, post = loop_.mailbox()](bool is_whole) {
    post([this, is_whole] {
      successor_->note_state_file_closed(is_whole);
      is_closing_state_file_ = false;
      end_if_drained();
    });
  });
  if (admin_) {
    is_admin_draining_ = true;
    admin_->drain([this] {
      loop_.post([this] {
        is_admin_draining_ = false;
        end_if_drained();
      });
    });
  }
  drain(net::Drain::upgrade);
}

// Either

void Gateway::stop() {
  if (std::exchange(is_stopping_, true)) return;
  log::info("stopping");
  if (predecessor_ && !is_serving_) return loop_.stop();
  if (is_replaced_) return drain(net::Drain::stop);
  if (is_upgrading()) successor_->cancel("the gateway is stopping");
  if (admin_) admin_->set_ready(false);
  notify_stopping();
  const Duration delay = edition_->snapshot->settings.timeouts.shutdown_delay;
  delay > Duration::zero() ? delay_.set(delay) : drain(net::Drain::stop);
}

void Gateway::drain(net::Drain reason) {
  const policy::Timeouts& timeouts = edition_->snapshot->settings.timeouts;
  drain_limit_.set(reason == net::Drain::stop ? timeouts.drain : timeouts.drain_after_upgrade);
  if (reason == net::Drain::stop && predecessor_) predecessor_->ask_to_stop();
  front_door_->close([this, reason] {
    on_every_worker([reason](Worker& worker,
                             std::function<void()> done) { worker.drain(reason, std::move(done)); },
                    [this] {
                      are_workers_drained_ = true;
                      end_if_drained();
                    });
  });
}

// An older process needs this one for as long as it has requests.
void Gateway::end_if_drained() {
  const bool is_busy = is_admin_draining_ || is_closing_state_file_ || stores_.has_predecessor;
  if (are_workers_drained_ && !is_busy) end();
}

void Gateway::cut_off_requests() {
  if (std::exchange(has_cut_off_requests_, true)) return loop_.stop();
  log::warn("cutting off the requests that outlasted the drain timeout");
  if (!is_replaced_) return loop_.stop();
  // The new process has yet to hear what they cost. If it will not listen, this comes again.
  drain_limit_.set(std::chrono::seconds(1));
  on_every_worker(
      [](Worker& worker, const std::function<void()>& done) {
        worker.abandon_requests();
        done();
      },
      [this] { end(); });
}

void Gateway::end() {
  is_replaced_ ? successor_->close([this] { loop_.stop(); }) : loop_.stop();
}

}  // namespace penstock::app
