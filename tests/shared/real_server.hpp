#pragma once

#include <hiredis.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "net/socket.hpp"
#include "redis/reply_parser.hpp"
#include "support/catch.hpp"

namespace penstock::shared {

// A Redis on loopback. Set REDIS_SERVER to run another program, such as valkey-server.
class RealServer {
 public:
  // As a Cluster, it is the only node, and still refuses a call whose keys are in several slots.
  explicit RealServer(bool is_cluster = false) {
    REQUIRE(mkdtemp(folder_.data()) != nullptr);
    const char* const program = std::getenv("REDIS_SERVER");  // NOLINT(concurrency-mt-unsafe)
    std::vector<std::string> command{program != nullptr ? program : "redis-server"};
    command.insert(command.end(), {"--bind", "127.0.0.1", "--port", std::to_string(port_), "--dir",
                                   folder_, "--save", "", "--logfile", "log"});
    if (is_cluster) {
      command.insert(command.end(),
                     {"--cluster-enabled", "yes", "--cluster-port", std::to_string(free_port())});
    }
    start(command);
    if (!is_cluster) return;
    (*this)({"CLUSTER", "ADDSLOTSRANGE", "0", "16383"});
    wait_until([&] { return (*this)({"CLUSTER", "INFO"}).starts_with("cluster_state:ok"); });
  }

  ~RealServer() {
    stop();
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::uint16_t port() const { return port_; }

  void stop() {
    if (process_ == 0) return;
    kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), nullptr, 0);
  }

  // The text of the command's reply.
  std::string operator()(const std::vector<std::string>& command) {
    std::vector<const char*> starts;
    std::vector<std::size_t> sizes;
    for (const std::string& argument : command) {
      starts.push_back(argument.data());
      sizes.push_back(argument.size());
    }
    const redis::ReplyParser::ReplyPtr reply(static_cast<redisReply*>(redisCommandArgv(
        backend_.get(), static_cast<int>(sizes.size()), starts.data(), sizes.data())));
    REQUIRE(reply);
    if (redis::is_error(*reply)) FAIL(redis::text_of(*reply));
    return std::string(redis::text_of(*reply));
  }

 private:
  static std::uint16_t free_port() {
    return net::Socket::listen({*IpAddress::parse("127.0.0.1"), 0}, false).local_endpoint().port();
  }

  static void wait_until(const auto& is_done) {
    for (int tries = 0; !is_done(); ++tries) {
      REQUIRE(tries < 3000);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  void start(std::vector<std::string>& command) {
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t at = 0; at < command.size(); ++at) arguments[at] = command[at].data();
    REQUIRE(posix_spawnp(&process_, arguments[0], nullptr, nullptr, arguments.data(), environ) ==
            0);
    wait_until([&] {
      backend_.reset(redisConnect("127.0.0.1", port_));
      return backend_->err == 0;
    });
  }

  std::string folder_ = "/tmp/penstock-redis-XXXXXX";
  std::uint16_t port_ = free_port();
  pid_t process_ = 0;
  std::unique_ptr<redisContext, void (*)(redisContext*)> backend_{nullptr, redisFree};
};

}  // namespace penstock::shared
