#include "common/cpus.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace firmlog {
namespace {

// `files` are under /sys/fs/cgroup.
double QuotaWith(const std::string& own_cgroups,
                 std::map<std::string, std::string> files) {
  const std::filesystem::path root =
      testing::TempDir() + "cpus-" + std::to_string(getpid());
  files["../../../proc/self/cgroup"] = own_cgroups;
  for (const auto& [name, text] : files) {
    const auto path = (root / "sys/fs/cgroup" / name).lexically_normal();
    create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  const double quota = CpuQuota(root);
  remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheLeastOnTheWayToTheRoot) {
  EXPECT_EQ(
      QuotaWith("0::/pods/a:b/c\n", {{"pods/cpu.max", "800000 100000\n"},
                                     {"pods/a:b/cpu.max", "75000 50000\n"},
                                     {"pods/a:b/c/cpu.max", "max 100000\n"},
                                     {"pods/other/cpu.max", "1000 100000\n"}}),
      1.5);
}

TEST(CpuQuota, IsAtTheTopInAContainer) {
  EXPECT_EQ(QuotaWith("0::/\n", {{"cpu.max", "50000 100000\n"}}), 0.5);
  EXPECT_EQ(QuotaWith("5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/\n",
                      {{"cpu/cpu.cfs_quota_us", "300000\n"},
                       {"cpu/cpu.cfs_period_us", "100000\n"},
                       {"cpu/x/cpu.cfs_quota_us", "1000\n"},
                       {"cpu/x/cpu.cfs_period_us", "100000\n"}}),
            3);
}

TEST(CpuQuota, MayBeAbsent) {
  EXPECT_EQ(QuotaWith("", {}), kNoCpuQuota);
  EXPECT_EQ(QuotaWith("0::/\n", {{"cpu.max", "max 100000\n"}}), kNoCpuQuota);
  EXPECT_EQ(QuotaWith("1:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"},
                                    {"cpu/cpu.cfs_period_us", "100000\n"}}),
            kNoCpuQuota);
}

}  // namespace
}  // namespace firmlog
