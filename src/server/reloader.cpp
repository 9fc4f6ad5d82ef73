#include "server/reloader.hpp"

#include <cassert>

#include "base/log.hpp"

namespace penstock::server {
namespace {

// A file must be the same at two polls in a row, so a save shows within twice this time.
constexpr Duration check_interval = std::chrono::milliseconds(100);
// How long a requested reload waits for a writer to finish.
constexpr Duration writer_timeout = std::chrono::seconds(3);

}  // namespace

Reloader::Reloader(net::Loop& loop, std::string path, config::Overrides overrides)
    : loop_(loop),
      path_(std::move(path)),
      overrides_(std::move(overrides)),
      next_check_(loop, [this] { check(); }) {
  watch_.watch({path_});
}

config::Loaded Reloader::load() {
  watch_.mark_loaded();
  config::Loaded loaded = config::load(path_, overrides_);
  watch_.watch(loaded.files);
  return loaded;
}

void Reloader::serve(Gateway& gateway, bool on_save) {
  gateway_ = &gateway;
  on_save_ = on_save;
  next_check_.set(check_interval);
}

void Reloader::request_reload(std::function<void()> then) {
  if (waiting_.empty()) waiting_since_ = loop_.now().steady;
  waiting_.push_back(std::move(then));
  is_requested_ = true;
  check();
}

void Reloader::check() {
  next_check_.set(check_interval);
  if (is_reloading_) return;
  if (gateway_->is_replaced() && !waiting_.empty()) {
    in_progress_.swap(waiting_);
    return finish({"a newer process has taken over; ask again"});
  }
  if (gateway_->is_upgrading()) return;
  if (watch_.poll()) {
    if (is_requested_ || (on_save_ && watch_.differs_from_loaded())) start_loading();
  } else if (!waiting_.empty() && loop_.now().steady > waiting_since_ + writer_timeout) {
    in_progress_.swap(waiting_);
    finish(
        {path_ +
         ": it, or a file that it names, is still being written; it is reloaded when that ends"});
  }
}

// On a thread of its own, since a large config takes seconds and signals must not wait for it.
void Reloader::start_loading() {
  assert(!is_loading() && in_progress_.empty());
  is_reloading_ = true;
  is_requested_ = false;
  in_progress_.swap(waiting_);
  watch_.mark_loaded();
  loader_ = std::jthread([this] {
    loop_.post([this, loaded = config::load(path_, overrides_)] mutable { on_loaded(loaded); });
  });
}

void Reloader::on_loaded(config::Loaded& loaded) {
  loader_.join();
  watch_.watch(loaded.files);
  // A file that changed while it was read may have been read half written: try again. So too
  // if an upgrade has begun, in case that fails.
  if (!watch_.poll() || gateway_->is_upgrading()) {
    waiting_.append_range(std::exchange(in_progress_, {}));
    is_requested_ = true;
    is_reloading_ = false;
    return;
  }
  try {
    if (loaded.policy) return gateway_->apply(loaded, [this] { finish({}); });
  } catch (const std::runtime_error& error) {
    loaded.errors.emplace_back(error.what());
  }
  finish(std::move(loaded.errors));
}

void Reloader::finish(std::vector<std::string> errors) {
  const bool succeeded = errors.empty();
  for (const std::string& error : errors) log::error("{}", error);
  if (admin::AdminServer* const admin = gateway_->admin()) admin->record_reload(std::move(errors));
  succeeded ? log::info("reloaded {}", path_) : log::error("keeping the previous config");
  is_reloading_ = false;
  // Time spent on this reload was not spent waiting for a writer.
  waiting_since_ = loop_.now().steady;
  for (const auto& then : std::exchange(in_progress_, {})) then();
}

}  // namespace penstock::server
