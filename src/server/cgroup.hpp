#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace penstock::server {

// The tightest limits on a process's control group and on those above it, in version 1 or 2. That
// covers a container's limits and a systemd unit's.
struct CgroupLimits {
  // A share of time on all CPUs, rounded up to whole ones.
  std::optional<std::size_t> cpus;
  std::optional<std::size_t> memory;

  static CgroupLimits read(const std::string& memberships = "/proc/self/cgroup",
                           const std::string& mount = "/sys/fs/cgroup");
};

}  // namespace penstock::server
