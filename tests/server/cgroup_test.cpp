#include "server/machine.hpp"

#include <filesystem>

#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::server {
namespace {

CgroupLimits limits_of(const std::string& memberships,
                       const std::vector<std::pair<std::string, std::string>>& files) {
  const testing::Scratch scratch;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(
        std::filesystem::path(scratch.path() + "/" + name).parent_path());
    scratch.write(name, text);
  }
  return CgroupLimits::read(scratch.write("memberships", memberships), scratch.path());
}

}  // namespace

TEST_CASE("a unit's limits are the tightest of its group and the slices above it") {
  const CgroupLimits limits =
      limits_of("0::/system.slice/penstock.service\n",
                {{"system.slice/penstock.service/cpu.max", "150000 100000\n"},
                 {"system.slice/penstock.service/memory.max", "max\n"},
                 {"system.slice/penstock.service/memory.high", "9000\n"},
                 {"system.slice/cpu.max", "800000 100000\n"},
                 {"system.slice/memory.max", "7000\n"},
                 {"user.slice/memory.max", "1\n"}});
  CHECK(limits.cpus == 2);
  CHECK(limits.memory == 7000);
}

TEST_CASE("a container's group of version 1 is found though the path is the host's") {
  const CgroupLimits limits =
      limits_of("5:memory:/docker/abc\n4:cpuacct,cpu:/docker/abc\n3:cpuset:/\n0::/\n",
                {{"cpu/cpu.cfs_quota_us", "25000\n"},
                 {"cpu/cpu.cfs_period_us", "100000\n"},
                 {"memory/memory.limit_in_bytes", "5000\n"}});
  CHECK(limits.cpus == 1);
  CHECK(limits.memory == 5000);
}

TEST_CASE("groups that set no limit give none") {
  const CgroupLimits limits = limits_of("1:cpu:/\n0::/a\n", {{"cpu/cpu.cfs_quota_us", "-1\n"},
                                                             {"cpu/cpu.cfs_period_us", "100000\n"},
                                                             {"a/cpu.max", "max 100000\n"},
                                                             {"a/memory.max", "max\n"}});
  CHECK(!limits.cpus);
  CHECK(!limits.memory);
}

}  // namespace penstock::server
