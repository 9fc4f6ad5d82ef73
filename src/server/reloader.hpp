#pragma once

#include <string>
#include <thread>

#include "config/load.hpp"
#include "server/file_watch.hpp"
#include "server/gateway.hpp"

namespace penstock::server {

// Loads the config, and loads it again when it, or a file that it names, has been saved.
class Reloader {
 public:
  Reloader(net::Loop& loop, std::string path, config::Overrides overrides);

  config::Loaded load();
  // Whether a reload is reading the files. That cannot be interrupted, and destroying the reloader
  // waits for it.
  bool is_loading() const { return loader_.joinable(); }

  // From now on, saves are applied to the gateway; without `on_save`, only when asked for.
  void serve(Gateway& gateway, bool on_save);
  // Calls back when the reload has been applied or rejected.
  void request_reload(std::function<void()> then);

 private:
  void check();
  void start_loading();
  void on_loaded(config::Loaded& loaded);
  void finish(std::vector<std::string> errors);

  net::Loop& loop_;
  std::string path_;
  config::Overrides overrides_;
  FileWatch watch_;
  net::Deadline next_check_;
  Gateway* gateway_ = nullptr;
  bool on_save_ = false;
  bool is_requested_ = false;
  bool is_reloading_ = false;
  // Callbacks for the next reload, and for the one that is under way.
  std::vector<std::function<void()>> waiting_;
  std::vector<std::function<void()>> in_progress_;
  SteadyTime waiting_since_;
  std::jthread loader_;
};

}  // namespace penstock::server
