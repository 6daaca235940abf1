#include "control/config/cpu_budget.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace apilb {
namespace {

bool ListsCpu(const std::string& list) {
  const std::vector<std::string> names = absl::StrSplit(list, ',');
  return std::ranges::find(names, "cpu") != names.end();
}

// This process's cgroup in the unified hierarchy, or in the v1 hierarchy of the cpu controller.
std::optional<std::filesystem::path> OwnCgroup(const std::filesystem::path& root, bool unified) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && (unified ? fields[1].empty() : ListsCpu(fields[1]))) return fields[2];
  }
  return std::nullopt;
}

// "max" in v2 fails to read as a number, and v1 writes -1.
std::optional<double> QuotaOf(const std::filesystem::path& cgroup, bool unified) {
  double quota = 0;
  double period = 0;
  if (unified) {
    std::ifstream(cgroup / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::optional<double> CgroupCpuQuota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE SUPER_OPTIONS
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool unified = type == "cgroup2";
    if (!unified && !(type == "cgroup" && ListsCpu(fields.back()))) continue;
    const std::optional<std::filesystem::path> own = OwnCgroup(root, unified);
    if (!own) continue;

    std::filesystem::path cgroup = root / std::filesystem::path(fields[4]).relative_path();
    // A container may see only its own part of the hierarchy.
    for (const std::filesystem::path& step : "." / own->lexically_relative(fields[3])) {
      if (step == "..") break;
      cgroup /= step;
      if (const std::optional<double> quota = QuotaOf(cgroup, unified)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
    }
  }
  return tightest;
}

int AvailableCpus() {
  cpu_set_t allowed;
  // The call fails on a machine with more CPUs than a cpu_set_t holds.
  double cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : std::thread::hardware_concurrency();
  cpus = std::min(cpus, std::ceil(CgroupCpuQuota().value_or(cpus)));
  return std::max(1, static_cast<int>(cpus));
}

}  // namespace apilb
