#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Listens on a Unix socket of mode 0600, and makes its directory if that is missing. It replaces a
// socket that nobody listens on, and nothing else.
absl::StatusOr<Descriptor> ListenOnControlSocket(const std::string& path);

// Removes the file of a socket that has been closed, unless another process listens there by now.
void RemoveControlSocket(const std::string& path);

}  // namespace apilb
