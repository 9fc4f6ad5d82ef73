#pragma once

#include <optional>
#include <string>

#include "net/socket.hpp"
#include "upstream/settings.hpp"

// What the machine, or the container, lets the process use, and how it reaches itself.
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

unsigned usable_cpus();

// The container's or the service's limit, or else all that the machine has.
std::size_t usable_memory();

// Raises the limit on open files as far as is allowed, and returns how many connections fit in it.
std::size_t raise_descriptor_limit();

// How this machine reaches a plain listener of its own: on loopback, if it is on every interface.
upstream::ServerAddress local_server_address(const net::Endpoint& listener);

}  // namespace penstock::server
