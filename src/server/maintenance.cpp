#include "server/maintenance.hpp"

#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <condition_variable>
#include <filesystem>

#include "base/log.hpp"

#include "server/machine.hpp"

namespace penstock::server {
namespace {

using namespace std::chrono_literals;
using limit::Counters;

constexpr Duration tick = 250ms;
constexpr std::size_t parts_per_tick = 16;
constexpr Duration report_interval = 10s;

}  // namespace

Maintenance::Maintenance() : thread_([this](const std::stop_token& stop) { run(stop); }) {}

Maintenance::~Maintenance() {
  thread_.request_stop();
  thread_.join();
  is_failing_ = false;
  do_jobs();
  save();
}

void Maintenance::attach(const config::Config& config) {
  admission::Policy& policy = *config.policy;
  const std::optional<std::string>& directory = config.settings.state_dir;
  const std::lock_guard lock(mutex_);
  const auto is_saved = [&](const admission::Limit& limit) {
    return !policy.shares(limit) && (Counters::is_durable(limit.shape) || limit.ban > Duration());
  };
  choose_file(directory, std::ranges::any_of(policy.limits, is_saved));
  if (!is_attached_ && directory) warn_of_counts_left_behind(policy, *directory);

  const bool had_counters = is_attached_ || restored_ > 0 || inherited_dir_;
  for (const admission::Limit& limit : policy.limits) {
    const bool would_be_kept =
        !policy.shares(limit) && (is_attached_ || Counters::is_durable(limit.shape));
    if (had_counters && would_be_kept && !registry_.find(limit.identity())) {
      log::info("limit {} starts afresh", limit.quoted_name);
    }
  }
  const auto cap = CgroupLimits::read().memory;
  policy.bind(registry_, cap ? std::optional(*cap / 2) : std::nullopt);

  watched_.clear();
  for (const admission::Limit& limit : policy.limits) {
    if (state_dir_ && is_saved(limit)) limit.counters->track_changes();
    watched_.emplace_back(limit.quoted_name, limit.counters);
  }
  is_attached_ = true;
}

std::string Maintenance::state_dir() {
  const std::lock_guard lock(mutex_);
  return state_dir_.value_or("");
}

void Maintenance::close_state_file(std::function<void(bool)> then) {
  add_job([this, then = std::move(then)] {
    save();
    inherited_file_ = InheritedFile::none;
    const bool is_complete = file_ && !is_failing_;
    file_.reset();
    has_file_ = false;
    then(is_complete);
  });
}

void Maintenance::inherit(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  assert(!is_attached_);
  inherited_dir_ = directory;
}

void Maintenance::on_state_file_closed(bool is_complete) {
  add_job([this, is_complete] {
    if (inherited_file_ == InheritedFile::in_use) inherited_file_ = InheritedFile::free;
    if (is_complete && inherited_file_ == InheritedFile::free) return;
    for (const auto& counters : registry_.all()) counters->mark_all_changed();
  });
}

void Maintenance::choose_file(const std::optional<std::string>& directory, bool is_needed) {
  if (state_dir_ && directory != state_dir_) {
    log::warn("a change of state_dir needs a restart or SIGUSR2; counters are still saved in {}",
              *state_dir_);
  }
  if (state_dir_ || !directory) return;
  std::error_code missing;
  if (!is_attached_ && inherited_dir_ &&
      std::filesystem::equivalent(*inherited_dir_, *directory, missing)) {
    state_dir_ = directory;
    inherited_file_ = InheritedFile::in_use;
    has_file_ = true;
  } else if (is_needed) {
    open(*directory);
  }
}

// Does not wait for the thread, which may be busy with the file for a while.
void Maintenance::add_job(net::Callback job) {
  const std::lock_guard lock(jobs_mutex_);
  jobs_.push_back(std::move(job));
}

void Maintenance::do_jobs() {
  std::unique_lock lock(jobs_mutex_);
  auto jobs = std::exchange(jobs_, {});
  lock.unlock();
  for (auto& job : jobs) job();
}

void Maintenance::open(const std::string& directory) {
  auto file = std::make_unique<state::StateFile>(directory);
  restored_ = file->load(registry_, Instant::now());
  log::info("counters are saved in {}; {} restored", state::StateFile::path_in(directory),
            restored_);
  file_ = std::move(file);
  state_dir_ = directory;
  has_file_ = true;
}

// Saved keys are digests under a secret of this node's, so they cannot be copied to the store.
void Maintenance::warn_of_counts_left_behind(const admission::Policy& policy,
                                             const std::string& directory) const {
  const std::string path = state::StateFile::path_in(directory);
  const auto may_be_in_file = [&](const admission::Limit& limit) {
    if (!policy.shares(limit) || !Counters::is_durable(limit.shape)) return false;
    const auto restored = registry_.find(limit.identity());
    return state_dir_ ? restored && !restored->empty() : access(path.c_str(), F_OK) == 0;
  };
  if (std::ranges::none_of(policy.limits, may_be_in_file)) return;
  log::warn("the counts in {} are not carried into the store; shared limits count without them",
            path);
}

void Maintenance::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  SteadyTime next_report;
  for (std::size_t part = 0; !stop.stop_requested();) {
    std::condition_variable_any().wait_for(lock, stop, tick, [] { return false; });
    do_jobs();
    save();
    const Instant now = Instant::now();
    for (const auto& counters : registry_.all()) counters->sweep(now, part, parts_per_tick);
    part = (part + parts_per_tick) % Counters::part_count;
    if (part == 0) registry_.drop_unused();
    if (Instant::now().steady >= next_report && report()) {
      next_report = Instant::now().steady + report_interval;
    }
  }
}

void Maintenance::save() {
  if (!file_ && inherited_file_ != InheritedFile::free) return;
  try {
    // Its counters are not loaded: they have been handed over, and have moved on since.
    if (!file_) file_ = std::make_unique<state::StateFile>(*state_dir_);
    file_->save(registry_, Instant::now());
    if (is_failing_.exchange(false)) log::info("counters are being saved again");
  } catch (const std::runtime_error& error) {
    if (is_failing_.exchange(true)) return;
    log::error("{}; limits still apply, but a restart would lose what is unsaved", error.what());
  }
}

// Returns whether it logged anything.
bool Maintenance::report() {
  bool has_logged = false;
  for (const auto& [name, counters] : watched_) {
    limit::EventCounts& events = counters->events();
    const auto take_count = [&](limit::Event event) {
      const std::uint64_t count = events.take_new_count(event);
      has_logged = has_logged || count > 0;
      return count;
    };
    if (const auto count = take_count(limit::Event::would_refuse)) {
      log::info("dry run: limit {} would have refused {} more", name, count);
    }
    if (const auto count = take_count(limit::Event::missing_cost)) {
      log::warn("limit {}: {} responses did not give their cost, so the reservation stands", name,
                count);
    }
    if (const auto count = take_count(limit::Event::overflow)) {
      log::warn("limit {} holds max_keys counters; {} requests with new keys shared one", name,
                count);
    }
  }
  return has_logged;
}

}  // namespace penstock::server
