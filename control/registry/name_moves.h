// Decides when the addresses that a name no longer gives stop being backends.
#pragma once

#include <string>
#include <vector>

#include "control/registry/backend_table.h"

namespace apilb {

// Returns those of the name's `current` addresses that are missing from its `latest` answer and
// must stay, because no address of that answer has been found as fit. An answer can be incomplete
// without an error, as when the A query fails and the AAAA query succeeds. All ports are 0, and the
// result is sorted.
std::vector<Address> AddressesToKeep(const std::string& name, const std::vector<Address>& current,
                                     const std::vector<Address>& latest, const BackendTable& table);

}  // namespace apilb
