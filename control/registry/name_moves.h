// Decides when the addresses that a name no longer gives stop being backends.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "control/registry/backend_table.h"

namespace apilb {

inline constexpr size_t kMaxUnusableKept = 8;

// Returns those of the name's `current` addresses that are missing from its `latest` answer and
// must stay, because no address of that answer has been found to work. An answer can be incomplete
// without an error, as when the A query fails and the AAAA query succeeds.
//
// At most kMaxBackends addresses stay, and at most kMaxUnusableKept of them are unusable. Those
// that have answered before are preferred. All ports are 0, and the result is sorted.
std::vector<Address> AddressesToKeep(const std::string& name, const std::vector<Address>& current,
                                     const std::vector<Address>& latest, const BackendTable& table);

}  // namespace apilb
