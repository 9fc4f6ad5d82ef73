#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;
namespace details {
class thread_pool;
}
}  // namespace spdlog

namespace penstock::telemetry {

// Where access lines go. A thread of its own writes them, so a full pipe or a slow disk costs
// lines, which are counted, and never delays a request.
class AccessLog {
 public:
  // Past this many unwritten batches, new ones are dropped.
  static constexpr std::size_t max_batches = 512;

  AccessLog();
  // Waits a second at most for a reader that has stalled.
  ~AccessLog();

  // Opening is separate from write_to(), so that a rejected reload changes nothing.
  class File {
   public:
    // Throws std::runtime_error with a line for the user.
    explicit File(const std::string& path);
    File(const File&) = delete;
    ~File();

    const int descriptor;
  };

  void write_to(const File& file);

  // The rest is safe from any thread, once there is a file.

  // Takes whole lines.
  void write(std::string_view batch);
  std::uint64_t dropped_lines() const;

 private:
  class Sink;

  std::shared_ptr<Sink> sink_;
  std::shared_ptr<spdlog::details::thread_pool> writer_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace penstock::telemetry
