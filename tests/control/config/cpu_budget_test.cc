#include "control/config/cpu_budget.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace apilb {
namespace {

class CgroupQuotaTest : public testing::Test {
 protected:
  ~CgroupQuotaTest() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  const std::filesystem::path root_ = testing::TempDir() + "cgroups-" + std::to_string(getpid());
};

TEST_F(CgroupQuotaTest, TightestAncestorCountsInV2) {
  Put("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  Put("proc/self/cgroup", "0::/pods/pod:1/box");
  Put("sys/fs/cgroup/pods/pod:1/box/cpu.max", "max 100000");
  EXPECT_EQ(CgroupCpuQuota(root_), std::nullopt);
  Put("sys/fs/cgroup/pods/pod:1/cpu.max", "300000 100000");
  Put("sys/fs/cgroup/pods/cpu.max", "75000 50000");
  EXPECT_EQ(CgroupCpuQuota(root_), 1.5);
}

TEST_F(CgroupQuotaTest, CgroupNamespaceHasItsQuotaAtTheRoot) {
  Put("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw");
  Put("proc/self/cgroup", "0::/");
  Put("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(CgroupCpuQuota(root_), 0.5);
}

TEST_F(CgroupQuotaTest, ContainerSeesPartOfTheV1Hierarchy) {
  Put("proc/self/mountinfo",
      "31 30 0:27 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
      "32 30 0:28 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
  Put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a/inner\n0::/");
  Put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  Put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  EXPECT_EQ(CgroupCpuQuota(root_), std::nullopt);
  Put("sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_quota_us", "200000");
  Put("sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_period_us", "100000");
  EXPECT_EQ(CgroupCpuQuota(root_), 2.0);
}

}  // namespace
}  // namespace apilb
