#include "app/bookkeeper.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "app/cgroup.hpp"
#include "base/log.hpp"
#include "limit/registry.hpp"
#include "store/state_file.hpp"

namespace penstock::app {
namespace {

using namespace std::chrono_literals;
using limit::Counters;

constexpr Duration tick = 250ms;
constexpr std::size_t parts_per_tick = 16;
constexpr Duration report_interval = 10s;

}  // namespace

class Bookkeeper::Books {
 public:
  Books() : thread_([this](const std::stop_token& stop) { keep(stop); }) {}

  ~Books() {
    thread_.request_stop();
    thread_.join();
    is_failing_ = false;
    save();
  }

  void attach(policy::Snapshot& snapshot) {
    const std::lock_guard lock(mutex_);
    const auto is_saved = [&](const policy::Limit& limit) {
      return !snapshot.shares(limit) &&
             (Counters::is_durable(limit.shape) || limit.ban > Duration());
    };
    if (is_attached_ && snapshot.state_dir != state_dir_ && file_) {
      log::warn("a change of state_dir needs a restart; counters are still saved in {}",
                *state_dir_);
    }
    if (!file_ && snapshot.state_dir && std::ranges::any_of(snapshot.limits, is_saved)) {
      open(*snapshot.state_dir);
    }

    if (!is_attached_ && snapshot.state_dir) warn_of_counts_left_behind(snapshot);

    const bool had_counters = is_attached_ || restored_ > 0;
    for (const policy::Limit& limit : snapshot.limits) {
      const bool would_be_kept =
          !snapshot.shares(limit) && (is_attached_ || Counters::is_durable(limit.shape));
      if (had_counters && would_be_kept && !registry_.find(limit.identity())) {
        log::info("limit {} starts afresh", limit.quoted_name);
      }
    }
    const auto cap = CgroupLimits::read().memory;
    snapshot.bind(registry_, cap ? std::optional(*cap / 2) : std::nullopt);

    watched_.clear();
    for (const policy::Limit& limit : snapshot.limits) {
      if (file_ && is_saved(limit)) limit.counters->track_changes();
      watched_.emplace_back(limit.quoted_name, limit.counters);
    }
    is_attached_ = true;
  }

  std::optional<bool> is_saving() const {
    return has_file_ ? std::optional(!is_failing_) : std::nullopt;
  }

 private:
  void open(const std::string& directory) {
    auto file = std::make_unique<store::StateFile>(directory);
    restored_ = file->load(registry_, Instant::now());
    log::info("counters are saved in {}; {} restored", store::StateFile::path_in(directory),
              restored_);
    file_ = std::move(file);
    state_dir_ = directory;
    has_file_ = true;
  }

  // Saved keys are digests under a secret of this node's, so the store could not be told of them.
  void warn_of_counts_left_behind(const policy::Snapshot& snapshot) const {
    const std::string path = store::StateFile::path_in(*snapshot.state_dir);
    const auto may_be_in_file = [&](const policy::Limit& limit) {
      if (!snapshot.shares(limit) || !Counters::is_durable(limit.shape)) return false;
      const auto restored = registry_.find(limit.identity());
      return file_ ? restored && !restored->empty() : access(path.c_str(), F_OK) == 0;
    };
    if (std::ranges::none_of(snapshot.limits, may_be_in_file)) return;
    log::warn("the counts in {} are not carried into the store; shared limits count without them",
              path);
  }

  void keep(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    SteadyTime next_report;
    for (std::size_t part = 0; !stop.stop_requested();) {
      std::condition_variable_any().wait_for(lock, stop, tick, [] { return false; });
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
    if (!file_) return;
    try {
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
  std::unique_ptr<store::StateFile> file_;
  std::optional<std::string> state_dir_;
  std::size_t restored_ = 0;
  bool is_attached_ = false;
  std::atomic<bool> has_file_ = false;
  std::atomic<bool> is_failing_ = false;
  std::vector<std::pair<std::string, std::shared_ptr<Counters>>> watched_;
  std::jthread thread_;
};

Bookkeeper::Bookkeeper() : books_(std::make_unique<Books>()) {}
Bookkeeper::~Bookkeeper() = default;

void Bookkeeper::attach(policy::Snapshot& snapshot) { books_->attach(snapshot); }
std::optional<bool> Bookkeeper::is_saving() const { return books_->is_saving(); }

}  // namespace penstock::app
