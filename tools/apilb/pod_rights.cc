#include "tools/apilb/pod_rights.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "control/base/files.h"
#include "control/base/text.h"

namespace apilb {

void UsePermittedCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return;
  bool changed = false;
  for (__user_cap_data_struct& set : sets) {
    changed |= set.effective != set.permitted;
    set.effective = set.permitted;
  }
  // The systemd unit forbids this call, and has no need of it.
  if (changed) syscall(SYS_capset, &header, sets.data());
}

absl::Status ShareFolderWithGroup(const std::string& folder) {
  struct stat found {};
  if (stat((folder + "/").c_str(), &found) != 0 ||
      (found.st_uid == geteuid() && chmod(folder.c_str(), S_IRWXU | S_IRWXG) != 0)) {
    return ErrnoError("cannot share the folder " + Printable(folder));
  }
  return absl::OkStatus();
}

}  // namespace apilb
