#include "base/log.hpp"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <boost/json/serialize.hpp>
#include <boost/json/string.hpp>
#include <future>
#include <thread>

#include "base/unicode.hpp"

namespace penstock::log {
namespace {

// Past this many unwritten lines, the oldest are dropped.
constexpr std::size_t queue_length = 1024;
constexpr std::chrono::seconds exit_timeout(2);

constexpr const char* text_pattern = "%Y-%m-%dT%H:%M:%S.%eZ %l %v";
constexpr const char* json_pattern =
    R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})";

std::shared_ptr<spdlog::logger> make_logger(
    const char* pattern, const std::shared_ptr<spdlog::details::thread_pool>& writer) {
  auto logger = std::make_shared<spdlog::async_logger>(
      "penstock", std::make_shared<spdlog::sinks::stderr_sink_mt>(), writer,
      spdlog::async_overflow_policy::overrun_oldest);
  logger->set_pattern(pattern, spdlog::pattern_time_type::utc);
  logger->set_level(spdlog::level::debug);
  return logger;
}

// One logger per format, so that lines still queued when the format changes stay whole.
struct Output {
  // The writer finishes first, while the loggers that it writes through are still there.
  ~Output() { writer.reset(); }

  // The sinks' lock has to outlive the writer, which drains its queue as the process exits.
  std::mutex& console = spdlog::details::console_mutex::mutex();
  std::shared_ptr<spdlog::details::thread_pool> writer =
      std::make_shared<spdlog::details::thread_pool>(queue_length, 1);
  std::shared_ptr<spdlog::logger> text = make_logger(text_pattern, writer);
  std::shared_ptr<spdlog::logger> json = make_logger(json_pattern, writer);
};

Output& output() {
  static Output instance;
  return instance;
}

std::atomic<Level> lowest_level = Level::info;
std::atomic<Format> current_format = Format::text;

}  // namespace

void configure(Level level, Format format) {
  lowest_level = level;
  current_format = format;
}

bool enabled(Level level) { return level >= lowest_level; }

void write(Level level, std::string_view message) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  const auto severity = levels.at(static_cast<std::size_t>(level));
  if (current_format == Format::json) {
    output().json->log(severity,
                       boost::json::serialize(boost::json::string(as_valid_utf8(message))));
  } else {
    output().text->log(severity, printable(message));
  }
}

bool finish() {
  std::packaged_task<void()> drain([] { output().writer.reset(); });
  const std::future<void> drained = drain.get_future();
  std::thread waiter(std::move(drain));
  const bool is_done = drained.wait_for(exit_timeout) == std::future_status::ready;
  is_done ? waiter.join() : waiter.detach();
  return is_done;
}

}  // namespace penstock::log
