#include "telemetry/access_log.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/async.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <climits>
#include <format>

#include "base/log.hpp"
#include "base/throttle.hpp"
#include "net/socket.hpp"
#include "telemetry/settings.hpp"

namespace penstock::telemetry {
namespace {

constexpr Duration exit_timeout = std::chrono::seconds(1);
constexpr int poll_milliseconds = 100;

int open_for_appending(const std::string& path) {
  if (path == standard_output) return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  // Without O_NONBLOCK, a named pipe that has no reader would hold up the start or the reload.
  return open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0640);
}

// A pipe that has any room takes this much at once, and mixes no other writer's bytes into it.
std::string_view piece_for_pipe(std::string_view text) {
  const std::string_view piece = text.substr(0, PIPE_BUF);
  return piece.substr(0, std::min(piece.rfind('\n'), piece.size() - 1) + 1);
}

}  // namespace

// spdlog's own sinks block in stdio while the reader stalls, which would delay the exit.
class AccessLog::Sink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  ~Sink() override {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // The descriptor keeps its number, so the writing thread need not know.
  void adopt(int descriptor) {
    struct stat status{};
    is_file_ = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    if (descriptor_ < 0) {
      descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    } else {
      dup3(descriptor, descriptor_, O_CLOEXEC);
    }
  }

  void drop(std::string_view lines, std::string_view reason) {
    dropped_lines += std::ranges::count(lines, '\n');
    warnings_.warn(Instant::now().steady,
                   std::format("lines of the access log are being dropped: {}", reason));
  }

  std::atomic<std::size_t> waiting_batches = 0;
  std::atomic<std::uint64_t> dropped_lines = 0;
  std::atomic<SteadyTime> write_deadline = SteadyTime::max();

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    // A line that a full disk cut short must not spoil the next one too.
    if (std::string_view ending = "\n"; is_mid_line_) send(ending);
    std::string_view lines(message.payload.data(), message.payload.size());
    if (const int error = send(lines)) drop(lines, net::describe_error(error));
    --waiting_batches;
  }

  void flush_() override {}

  // Leaves in `text` what was not written, and returns the errno.
  int send(std::string_view& text) {
    while (!text.empty()) {
      if (!is_file_ && !has_room()) {
        if (Instant::now().steady > write_deadline.load()) return ETIMEDOUT;
        continue;
      }
      const std::string_view piece = is_file_ ? text : piece_for_pipe(text);
      const ssize_t size = ::write(descriptor_, piece.data(), piece.size());
      if (size < 0 && errno != EAGAIN && errno != EINTR) return errno;
      if (size <= 0) continue;
      is_mid_line_ = piece[size - 1] != '\n';
      text.remove_prefix(size);
    }
    return 0;
  }

  bool has_room() const {
    pollfd request{descriptor_, POLLOUT, 0};
    const bool is_late = Instant::now().steady > write_deadline.load();
    return poll(&request, 1, is_late ? 0 : poll_milliseconds) > 0;
  }

  int descriptor_ = -1;
  std::atomic<bool> is_file_ = false;
  bool is_mid_line_ = false;
  log::Throttle warnings_;
};

AccessLog::AccessLog() : sink_(std::make_shared<Sink>()) {}

AccessLog::~AccessLog() {
  sink_->write_deadline = Instant::now().steady + exit_timeout;
  writer_.reset();
}

AccessLog::File::File(const std::string& path) : descriptor(open_for_appending(path)) {
  if (descriptor >= 0) return;
  const std::string reason = errno == ENXIO ? "nothing reads it" : net::describe_error(errno);
  throw std::runtime_error(std::format("cannot open the access log {}: {}", path, reason));
}

AccessLog::File::~File() { close(descriptor); }

void AccessLog::write_to(const File& file) {
  sink_->adopt(file.descriptor);
  if (logger_) return;
  // One slot more than write() fills, for the message that stops the thread.
  writer_ = std::make_shared<spdlog::details::thread_pool>(max_batches + 1, 1);
  logger_ = std::make_shared<spdlog::async_logger>("access", sink_, writer_);
}

void AccessLog::write(std::string_view batch) {
  assert(logger_ != nullptr && batch.ends_with('\n'));
  if (++sink_->waiting_batches <= max_batches) return logger_->log(spdlog::level::info, batch);
  --sink_->waiting_batches;
  sink_->drop(batch, "they come faster than they are taken");
}

std::uint64_t AccessLog::dropped_lines() const { return sink_->dropped_lines; }

}  // namespace penstock::telemetry
