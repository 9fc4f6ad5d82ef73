#pragma once

#include <memory>
#include <string>

#include "limit/registry.hpp"

namespace penstock::state {

// Counters on disk: one SQLite file, held by one process at a time. Every failure is a
// std::runtime_error whose text is for the user, and none destroys what is saved.
class StateFile {
 public:
  static constexpr int format_version = 1;

  static std::string path_in(const std::string& directory);

  // Makes the directory and the file if need be.
  explicit StateFile(const std::string& directory);
  ~StateFile();

  // Restores all that has not expired, and returns how many counters and bans that was.
  std::size_t load(limit::Registry& registry, Instant now);

  // Writes what has changed, all or nothing. After a failure, the next call writes that too.
  void save(const limit::Registry& registry, Instant now);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace penstock::state
