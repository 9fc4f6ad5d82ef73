#include "shared/store_status.hpp"

#include "base/log.hpp"

namespace penstock::shared {
namespace {

std::string_view consequence(StoreSettings::OnFailure choice) {
  using enum StoreSettings::OnFailure;
  if (choice == local) return "this node counts on its own";
  return choice == allow ? "shared limits admit everything" : "shared limits answer 503";
}

}  // namespace

StoreStatus::~StoreStatus() {
  if (lost_units_ == 0) return;
  log::warn(
      "stopping before the store is back, so it will not hear of {} counted requests or units of "
      "cost",
      lost_units_.load());
}

void StoreStatus::on_worker_down(const redis::RedisError& error, bool was_down) {
  const std::lock_guard lock(mutex_);
  const bool begins_outage = !was_down && workers_down_++ == 0;
  if (begins_outage) ++outages;
  // A server that comes back with another password is logged even in the middle of an outage.
  const bool is_first_config_error =
      error.is_config_error && !std::exchange(has_logged_config_error_, true);
  if (!begins_outage && !is_first_config_error) return;
  log::error("the store is down: {}; until it is back, {}", error.reason,
             consequence(settings.on_failure));
}

void StoreStatus::on_worker_up() {
  const std::lock_guard lock(mutex_);
  if (--workers_down_ > 0) return;
  has_logged_config_error_ = false;
  log::info("the store is back");
}

void StoreStatus::record_secret(const Digester::Key& secret) {
  const std::lock_guard lock(mutex_);
  if (secret_ && secret_ != secret) {
    log::warn("the store has lost its data and has a new secret, so shared counters start afresh");
  }
  secret_ = secret;
}

void StoreStatus::warn_of_eviction(std::string_view policy) {
  std::call_once(eviction_warned_, [&] {
    log::warn(
        "the store's maxmemory-policy is {}, so it forgets counters when it is full; "
        "set it to noeviction",
        policy);
  });
}

void StoreStatus::record_dropped_adjustment(SteadyTime now) {
  ++dropped_adjustments;
  drops_.warn(now, "too many counters await the store's return; it will not hear of further ones");
}

}  // namespace penstock::shared
