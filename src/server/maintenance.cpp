#include "server/maintenance.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "limit/registry.hpp"
#include "server/cgroup.hpp"
#include "state/state_file.hpp"

namespace penstock::server {
namespace {

using namespace std::chrono_literals;
using limit::Counters;

constexpr Duration tick = 250ms;
constexpr std::size_t parts_per_tick = 16;
constexpr Duration report_interval = 10s;

}  // namespace

class Maintenance::Books {
 public:
  Books() : thread_([this](const std::stop_token& stop) { keep(stop); }) {}

  ~Books() {
    thread_.request_stop();
    thread_.join();
    is_failing_ = false;
    do_jobs();
    save();
  }

  void attach(const config::Config& config) {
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

  std::optional<bool> is_saving() const {
    return has_file_ ? std::optional(!is_failing_) : std::nullopt;
  }

  bool awaits_state_file() const { return inherited_file_ == InheritedFile::in_use; }

  limit::Registry& registry() { return registry_; }

  std::string state_dir() {
    const std::lock_guard lock(mutex_);
    return state_dir_.value_or("");
  }

  void close_state_file(std::function<void(bool)> then) {
    add_job([this, then = std::move(then)] {
      save();
      inherited_file_ = InheritedFile::none;
      const bool is_whole = file_ && !is_failing_;
      file_.reset();
      has_file_ = false;
      then(is_whole);
    });
  }

  void inherit(const std::string& directory) {
    const std::lock_guard lock(mutex_);
    inherited_dir_ = directory;
  }

  void on_state_file_closed(bool is_whole) {
    add_job([this, is_whole] {
      if (inherited_file_ == InheritedFile::in_use) inherited_file_ = InheritedFile::free;
      if (is_whole && inherited_file_ == InheritedFile::free) return;
      for (const auto& counters : registry_.all()) counters->mark_all_changed();
    });
  }

 private:
  void choose_file(const std::optional<std::string>& directory, bool is_needed) {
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

  // For the thread, which may be busy with the file for a while.
  void add_job(std::function<void()> job) {
    const std::lock_guard lock(jobs_mutex_);
    jobs_.push_back(std::move(job));
  }

  void do_jobs() {
    std::unique_lock lock(jobs_mutex_);
    const auto jobs = std::exchange(jobs_, {});
    lock.unlock();
    for (const auto& job : jobs) job();
  }

  void open(const std::string& directory) {
    auto file = std::make_unique<state::StateFile>(directory);
    restored_ = file->load(registry_, Instant::now());
    log::info("counters are saved in {}; {} restored", state::StateFile::path_in(directory),
              restored_);
    file_ = std::move(file);
    state_dir_ = directory;
    has_file_ = true;
  }

  // Saved keys are digests under a secret of this node's, so the store could not be told of them.
  void warn_of_counts_left_behind(const admission::Policy& policy,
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

  void keep(const std::stop_token& stop) {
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

  void save() {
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

  // Returns whether there was anything to say.
  bool report() {
    bool said = false;
    for (const auto& [name, counters] : watched_) {
      limit::Tally& tally = counters->tally();
      const auto news = [&](limit::Event event) {
        const std::uint64_t count = tally.take_news(event);
        said = said || count > 0;
        return count;
      };
      if (const auto count = news(limit::Event::would_refuse)) {
        log::info("dry run: limit {} would have refused {} more", name, count);
      }
      if (const auto count = news(limit::Event::missing_cost)) {
        log::warn("limit {}: {} responses did not give their cost, so the reservation stands", name,
                  count);
      }
      if (const auto count = news(limit::Event::overflow)) {
        log::warn("limit {} holds max_keys counters; {} requests with new keys shared one", name,
                  count);
      }
    }
    return said;
  }

  // Workers never take it: they reach their counters through the snapshot.
  std::mutex mutex_;
  limit::Registry registry_;
  std::unique_ptr<state::StateFile> file_;
  std::optional<std::string> state_dir_;
  // After an upgrade: the old process's folder, and where its file stands if that is to become
  // ours.
  std::optional<std::string> inherited_dir_;
  enum class InheritedFile { none, in_use, free };
  std::atomic<InheritedFile> inherited_file_ = InheritedFile::none;
  std::size_t restored_ = 0;
  bool is_attached_ = false;
  std::atomic<bool> has_file_ = false;
  std::atomic<bool> is_failing_ = false;
  std::vector<std::pair<std::string, std::shared_ptr<Counters>>> watched_;
  std::mutex jobs_mutex_;
  std::vector<std::function<void()>> jobs_;
  std::jthread thread_;
};

Maintenance::Maintenance() : books_(std::make_unique<Books>()) {}
Maintenance::~Maintenance() = default;

void Maintenance::attach(const config::Config& config) { books_->attach(config); }
limit::Registry& Maintenance::registry() { return books_->registry(); }
std::string Maintenance::state_dir() const { return books_->state_dir(); }
void Maintenance::close_state_file(std::function<void(bool)> then) {
  books_->close_state_file(std::move(then));
}
void Maintenance::inherit(const std::string& state_dir) { books_->inherit(state_dir); }
void Maintenance::on_state_file_closed(bool is_whole) { books_->on_state_file_closed(is_whole); }
bool Maintenance::awaits_state_file() const { return books_->awaits_state_file(); }
std::optional<bool> Maintenance::is_saving() const { return books_->is_saving(); }

}  // namespace penstock::server
