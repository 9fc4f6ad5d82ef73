#include "handover/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <format>
#include <fstream>
#include <ranges>

#include "base/text.hpp"
#include "handover/channel.hpp"

namespace penstock::handover {
namespace {

// Checked at startup, because PID 1 also adopts a process whose parent ends later.
const bool was_started_by_pid_1 = getppid() == 1 && getenv(channel_variable) == nullptr;

// These start one program, as `docker run --init` does, and end the container when that ends.
bool pid_1_is_minimal_init() {
  constexpr auto names = std::to_array<std::string_view>(
      {"docker-init", "tini", "dumb-init", "catatonit", "podman-init"});
  std::string name;
  std::ifstream("/proc/1/comm") >> name;
  return std::ranges::any_of(names, [&](std::string_view one) { return name.starts_with(one); });
}

std::vector<char*> null_terminated(std::vector<std::string>& texts) {
  auto pointers = texts | std::views::transform([](std::string& text) { return text.data(); }) |
                  std::ranges::to<std::vector>();
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

CommandLine CommandLine::of_this_process(int count, char** arguments) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it.
  return {reinterpret_cast<const char*>(getauxval(AT_EXECFN)), {arguments, arguments + count}};
}

std::optional<std::string> find_upgrade_blocker() {
  if (getpid() == 1)
    return "this is the container's first process, and its end would end the container";
  if (was_started_by_pid_1 && pid_1_is_minimal_init()) {
    return "the container's first process would end the container when this one ends";
  }
  return std::nullopt;
}

NewProcess::NewProcess(const CommandLine& command, int channel, std::vector<int> others) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment{std::format("{}={}", channel_variable, channel)};
  for (char** next = environ; *next != nullptr; ++next) environment.emplace_back(*next);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  others.push_back(channel);
  // Duplicating a descriptor onto itself keeps it open across the exec.
  for (const int descriptor : others) {
    posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
  }
  const int error =
      posix_spawn(&id_, command.path.c_str(), &actions, nullptr, null_terminated(arguments).data(),
                  null_terminated(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error(
        std::format("cannot start {}: {}", command.path, net::describe_error(error)));
  }
}

void NewProcess::set_id(pid_t id) {
  if (id == id_) return;
  // What was started has forked. If it has yet to end, it is reaped when this process ends.
  waitpid(id_, nullptr, WNOHANG);
  id_ = id;
  is_child_ = false;
}

std::string NewProcess::end(bool has_ended) const {
  // Unless it is our child, the PID of a process that has ended may have been reused.
  if (is_child_ || !has_ended) kill(id_, SIGKILL);
  int status = 0;
  if (!is_child_ || waitpid(id_, &status, 0) < 0) return "ended";
  if (WIFEXITED(status)) return std::format("exited with status {}", WEXITSTATUS(status));
  return std::format("was ended by signal {}", WTERMSIG(status));
}

net::Socket find_channel() {
  const char* const text = getenv(channel_variable);
  const auto descriptor = parse_number<int>(text != nullptr ? text : "");
  unsetenv(channel_variable);
  if (!descriptor) return {};
  // systemd notices the end of a service's main process only if it is that one's parent. It becomes
  // so when the process in between ends.
  if (getenv("NOTIFY_SOCKET") != nullptr && fork() > 0) _exit(0);
  // This copy closes only as the process ends, after any error has been printed.
  fcntl(*descriptor, F_DUPFD_CLOEXEC, 0);
  return net::Socket::inherit(*descriptor);
}

}  // namespace penstock::handover
