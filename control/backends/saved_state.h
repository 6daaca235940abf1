#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/specs.h"
#include "dataplane/address.h"
#include "dataplane/backend_attributes.h"

namespace apilb {

// What orders and discovery have changed on top of the config. The state file holds it.
struct SavedState {
  std::map<BackendSpec, BackendAttributes> added;
  std::set<BackendSpec> removed;  // Taken from what the config and discovery give.
  std::set<Address> excluded;     // Taken from what names resolve to.
  std::set<BackendSpec> drained;
  std::set<Address> discovered;
  std::vector<Address> dropped;  // The last that left the cluster's list, oldest first.

  friend bool operator==(const SavedState&, const SavedState&) = default;
};

inline constexpr size_t kMaxDropped = 8;
inline constexpr int kStateFormat = 1;
inline constexpr size_t kMaxStateSize = 1 << 20;

// docs/state-file.md describes the text.
std::string EncodeState(const SavedState& state);
// kUnimplemented for a later format, and kInvalidArgument for anything else that it cannot read.
absl::StatusOr<SavedState> DecodeState(std::string_view text);

}  // namespace apilb
