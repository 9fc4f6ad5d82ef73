#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "net/socket.hpp"

namespace penstock::handover {

// How this process was started.
struct CommandLine {
  // As it was given, so that a link is followed anew.
  std::string path;
  std::vector<std::string> arguments;

  static CommandLine of_this_process(int count, char** arguments);
};

// Why this process must not be replaced; absent if it may.
std::optional<std::string> find_upgrade_blocker();

// The new process, as the old one sees it.
class NewProcess {
 public:
  // It is given these descriptors, and told which is the channel. Throws std::runtime_error.
  NewProcess(const CommandLine& command, int channel, std::vector<int> others);

  pid_t id() const { return id_; }
  // It has said which process it is: the one that was started, or one that this forked.
  void set_id(pid_t id);
  // Kills it, unless it has ended already, and says how it ended.
  std::string end(bool has_ended) const;

 private:
  pid_t id_ = 0;
  bool is_child_ = true;
};

// In the new process, before it has any thread: its end of the channel. Closed if it is not one.
net::Socket find_channel();

}  // namespace penstock::handover
