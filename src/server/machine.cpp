#include "server/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace penstock::server {
namespace {

constexpr rlim_t max_descriptors = 1024 * 1024;
// For listeners, loops, files and the connections being refused.
constexpr rlim_t reserved_descriptors = 128;

}  // namespace

unsigned usable_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  const std::size_t count = CPU_COUNT(&allowed);
  return static_cast<unsigned>(
      std::max(1UZ, std::min(count, CgroupLimits::read().cpus.value_or(count))));
}

std::size_t usable_memory() {
  const std::size_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(machine, CgroupLimits::read().memory.value_or(machine));
}

std::size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, max_descriptors);
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min(reserved_descriptors, limit.rlim_cur / 2);
}

upstream::ServerAddress local_server_address(const net::Endpoint& listener) {
  const bool is_everywhere = listener.address() == listener.address().masked(0);
  const net::Endpoint endpoint(is_everywhere ? *IpAddress::parse("127.0.0.1") : listener.address(),
                               listener.port());
  return {.host = endpoint.address().to_string(),
          .port = endpoint.port(),
          .authority = endpoint.to_string(),
          .url = "http://" + endpoint.to_string()};
}

}  // namespace penstock::server
