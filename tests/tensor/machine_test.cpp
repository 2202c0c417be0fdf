#include "weft/tensor/machine.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <string>

#include "weft/tests/support/files.h"

namespace weft::test {
namespace {

// `files` are under sys/fs/cgroup.
double quota_with(const std::string& memberships, const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  const auto write = [&](const std::filesystem::path& name, const std::string& contents) {
    create_directories(root / name.parent_path());
    root.write(name, contents);
  };
  write("proc/self/cgroup", memberships);
  for (const auto& [name, contents] : files) write("sys/fs/cgroup/" + name, contents);
  return cpu_quota(root.path());
}

TEST(CpuQuota, IsTheLeastOfAGroupAndThoseAboveIt) {
  EXPECT_EQ(quota_with("0::/jobs/7\n", {{"jobs/7/cpu.max", "max 100000\n"},
                                        {"jobs/cpu.max", "250000 100000\n"},
                                        {"jobs/8/cpu.max", "50000 100000\n"},
                                        {"cpu.max", "200000 50000\n"}}),
            2.5);
}

TEST(CpuQuota, ComesFromVersion1Too) {
  EXPECT_EQ(quota_with("5:cpuset:/other\n4:cpu,cpuacct:/jobs/7\n3:cpuacct:/other\n0::/\n",
                       {{"cpu/cpu.cfs_quota_us", "-1\n"},
                        {"cpu/cpu.cfs_period_us", "100000\n"},
                        {"cpu/jobs/7/cpu.cfs_quota_us", "150000\n"},
                        {"cpu/jobs/7/cpu.cfs_period_us", "50000\n"}}),
            3);
}

// A container sees its own group as the top, whatever name the host has for it.
TEST(CpuQuota, HoldsInAContainer) {
  EXPECT_EQ(
      quota_with("1:cpu:/docker/4f2a\n", {{"cpu/cpu.cfs_quota_us", "200000"}, {"cpu/cpu.cfs_period_us", "100000"}}), 2);
}

TEST(CpuQuota, IsInfiniteIfNoneIsSet) { EXPECT_TRUE(std::isinf(quota_with("0::/\n", {{"cpu.max", "max 100000\n"}}))); }

}  // namespace
}  // namespace weft::test
