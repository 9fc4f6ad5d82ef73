#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "config/load.hpp"
#include "limit/registry.hpp"
#include "net/loop.hpp"
#include "state/state_file.hpp"

namespace penstock::server {

// Owns the counters, which outlive every config, and the thread that sweeps and saves them.
class Maintenance {
 public:
  Maintenance();
  // Saves what is unsaved, so it must be destroyed after the workers have stopped.
  ~Maintenance();

  // Binds a policy's limits to their counters, at the start and before each reload is
  // published. Throws std::runtime_error, with one clear line, if they cannot be saved.
  void attach(const config::Config& config);

  limit::Registry& registry() { return registry_; }

  // For the old process in an upgrade. The folder is empty if nothing is saved. Closing saves once
  // more, and calls back on another thread with whether that worked.
  std::string state_dir();
  void close_state_file(std::function<void(bool is_complete)> then);
  // For the new one: before attach(), with the old one's folder; and when that has closed its file.
  void inherit(const std::string& directory);
  void on_state_file_closed(bool is_complete);
  // Whether the old one still has the file that is to become this one's. Safe from any thread.
  bool awaits_state_file() const { return inherited_file_ == InheritedFile::in_use; }

  // Whether the last save worked; absent when nothing is saved. Safe from any thread.
  std::optional<bool> is_saving() const {
    return has_file_ ? std::optional(!is_failing_) : std::nullopt;
  }

 private:
  enum class InheritedFile { none, in_use, free };

  void choose_file(const std::optional<std::string>& directory, bool is_needed);
  void open(const std::string& directory);
  void warn_of_counts_left_behind(const admission::Policy& policy,
                                  const std::string& directory) const;
  void add_job(net::Callback job);
  void do_jobs();
  void run(const std::stop_token& stop);
  void save();
  bool report();

  // Workers never take it: they reach their counters through the policy.
  std::mutex mutex_;
  limit::Registry registry_;
  std::unique_ptr<state::StateFile> file_;
  std::optional<std::string> state_dir_;
  // After an upgrade: the old process's folder, and the state of its file if we will use it.
  std::optional<std::string> inherited_dir_;
  std::atomic<InheritedFile> inherited_file_ = InheritedFile::none;
  std::size_t restored_ = 0;
  bool is_attached_ = false;
  std::atomic<bool> has_file_ = false;
  std::atomic<bool> is_failing_ = false;
  std::vector<std::pair<std::string, std::shared_ptr<limit::Counters>>> watched_;
  std::mutex jobs_mutex_;
  std::vector<net::Callback> jobs_;
  std::jthread thread_;
};

}  // namespace penstock::server
