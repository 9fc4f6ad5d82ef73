#include "server/machine.hpp"

#include <fstream>

#include "base/text.hpp"
#include "http/fields.hpp"

namespace penstock::server {
namespace {

// Absent for "max" and -1, which are how the two versions say that there is no limit.
std::optional<std::size_t> number_in(const std::string& path, int position = 1) {
  std::ifstream file(path);
  std::string word;
  while (position-- > 0) file >> word;
  return parse_number<std::size_t>(word);
}

void tighten(std::optional<std::size_t>& limit, std::optional<std::size_t> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

std::optional<std::size_t> whole_cpus(std::optional<std::size_t> quota,
                                      std::optional<std::size_t> period) {
  if (!quota || !period || *period == 0) return std::nullopt;
  return (*quota + *period - 1) / *period;
}

void read_group(const std::string& folder, CgroupLimits& limits) {
  tighten(limits.cpus,
          whole_cpus(number_in(folder + "/cpu.max"), number_in(folder + "/cpu.max", 2)));
  tighten(limits.cpus, whole_cpus(number_in(folder + "/cpu.cfs_quota_us"),
                                  number_in(folder + "/cpu.cfs_period_us")));
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    tighten(limits.memory, number_in(folder + name));
  }
}

// A container may be told the host's path for its group, and have that group mounted as the root.
void read_group_and_parents(const std::string& root, std::string_view path, CgroupLimits& limits) {
  for (; path.size() > 1; path = path.substr(0, path.rfind('/'))) {
    read_group(root + std::string(path), limits);
  }
  read_group(root, limits);
}

}  // namespace

CgroupLimits CgroupLimits::read(const std::string& memberships, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream file(memberships);
  // "4:cpu,cpuacct:/path" in version 1, and "0::/path" in version 2.
  for (std::string line; std::getline(file, line);) {
    std::string_view path = line;
    take_until(path, ':');
    const std::string_view controllers = take_until(path, ':');
    if (!path.starts_with('/')) continue;
    if (controllers.empty()) read_group_and_parents(mount, path, limits);
    for (const char* name : {"cpu", "memory"}) {
      if (!http::list_contains(controllers, name)) continue;
      read_group_and_parents(mount + "/" + name, path, limits);
    }
  }
  return limits;
}

}  // namespace penstock::server
