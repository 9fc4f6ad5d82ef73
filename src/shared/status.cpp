#include "shared/status.hpp"

#include "base/log.hpp"

namespace penstock::shared {
namespace {

std::string_view consequence(StoreSettings::OnFailure choice) {
  using enum StoreSettings::OnFailure;
  if (choice == local) return "this node counts on its own";
  return choice == allow ? "shared limits admit everything" : "shared limits answer 503";
}

}  // namespace

Status::~Status() {
  if (untold_units_ == 0) return;
  log::warn(
      "stopping before the store is back, so it will not hear of {} counted requests or units of "
      "cost",
      untold_units_.load());
}

void Status::note_trouble(const redis::Trouble& trouble, bool is_new) {
  const std::lock_guard lock(mutex_);
  const bool begins_outage = is_new && troubled_workers_++ == 0;
  if (begins_outage) ++outages;
  // A server that comes back with another password is news, even in the middle of an outage.
  const bool is_news = trouble.is_rejection && !std::exchange(has_logged_rejection_, true);
  if (!begins_outage && !is_news) return;
  log::error("the store is down: {}; until it is back, {}", trouble.reason,
             consequence(settings.on_failure));
}

void Status::note_recovery() {
  const std::lock_guard lock(mutex_);
  if (--troubled_workers_ > 0) return;
  has_logged_rejection_ = false;
  log::info("the store is back");
}

void Status::note_secret(const Digester::Key& secret) {
  const std::lock_guard lock(mutex_);
  if (secret_ && secret_ != secret) {
    log::warn("the store has lost its data and has a new secret, so shared counters start afresh");
  }
  secret_ = secret;
}

void Status::note_eviction_policy(std::string_view policy) {
  std::call_once(eviction_noted_, [&] {
    log::warn(
        "the store's maxmemory-policy is {}, so it forgets counters when it is full; "
        "set it to noeviction",
        policy);
  });
}

void Status::note_dropped_adjustment(SteadyTime now) {
  ++dropped_adjustments;
  drops_.warn(now, "too many counters await the store's return; it will not hear of further ones");
}

}  // namespace penstock::shared
