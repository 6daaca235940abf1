// What lets apilb run in a pod as an ordinary user, on a node that nobody has prepared for it.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace apilb {

// Makes every permitted capability effective. Call it before any thread starts.
//
// The kernel refuses to run a file whose capabilities are marked effective unless the container has
// them all. The image's copy for a virtual IP has them only as permitted, so a pod may leave out
// those that it does not need, and apilb itself can name one that is missing.
void UsePermittedCapabilities();

// Gives the folder to its owner and its group alone, and lets the group write to it.
//
// The kubelet makes a missing hostPath folder for root, with mode 0755. An init container that runs
// as root needs no capability for this call, and apilb can then write there through the group 0.
// A folder of another user is left as it is, since somebody has prepared it.
absl::Status ShareFolderWithGroup(const std::string& folder);

}  // namespace apilb
