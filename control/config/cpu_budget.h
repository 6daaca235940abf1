// Finds how many CPUs this process may keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace apilb {

// The tightest CPU quota on this process's cgroup and its ancestors, in cgroup v1 or v2. Empty if
// there is none. `root` holds proc/ and the cgroup mounts.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root = "/");

// What affinity and quota allow, with a part of a CPU rounded up. At least 1.
int AvailableCpus();

}  // namespace apilb
