#pragma once

#include <functional>
#include <memory>

#include "config/load.hpp"

namespace penstock::server {

// Owns the counters, which outlive every config, and the thread that sweeps and saves them.
class Maintenance {
 public:
  Maintenance();
  // Saves what is unsaved, so it must go after the workers have stopped.
  ~Maintenance();

  // Binds a snapshot's limits to their counters, at the start and before each reload is
  // published. Throws std::runtime_error, with one clear line, if they cannot be saved.
  void attach(const config::Config& config);

  limit::Registry& registry();

  // For the old process in an upgrade. The folder is empty if nothing is saved. Closing saves once
  // more, and calls back on another thread with whether that worked.
  std::string state_dir() const;
  void close_state_file(std::function<void(bool is_whole)> then);
  // For the new one: before attach(), with the old one's folder; and when that has closed its file.
  void inherit(const std::string& state_dir);
  void on_state_file_closed(bool is_whole);
  // Whether the old one still has the file that is to become this one's. Safe from any thread.
  bool awaits_state_file() const;

  // Whether the last save worked; absent when nothing is saved. Safe from any thread.
  std::optional<bool> is_saving() const;

 private:
  class Books;
  std::unique_ptr<Books> books_;
};

}  // namespace penstock::server
