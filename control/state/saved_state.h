#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/config/settings.h"
#include "control/specs.h"
#include "dataplane/base/address.h"
#include "dataplane/shared/backend_attributes.h"

namespace apilb {

// What orders and the cluster have changed on top of a pool's config. The state file holds it.
struct SavedState {
  std::map<BackendSpec, BackendAttributes> added;
  std::set<BackendSpec> removed;  // Taken from what the config and discovery give.
  std::set<Address> excluded;     // Taken from what names resolve to.
  std::set<BackendSpec> drained;
  std::set<Address> discovered;
  std::vector<Address> dropped;  // The last that left the cluster's list, oldest first.
  std::map<BackendSpec, std::optional<Duration>> fleet_drains;  // With their deadlines.
  std::map<BackendSpec, BackendAttributes> endpoints;           // Of a Service.

  friend bool operator==(const SavedState&, const SavedState&) = default;
};

// The addresses of each name that has resolved. Their ports are 0.
using Answers = std::map<std::string, std::vector<Address>>;

struct SavedPool {
  SavedState state;
  std::optional<Settings> settings;  // If an order made the pool. See ChangedPoolSettings.
  bool of_service = false;           // Then the settings are its Service's.
  Answers answers;                   // They serve after a restart, until the names resolve again.

  friend bool operator==(const SavedPool&, const SavedPool&) = default;
};

// By name, with the default pool. One that has nothing to keep is left out.
using SavedPools = std::map<std::string, SavedPool>;

inline constexpr size_t kMaxDropped = 8;
inline constexpr int kStateFormat = 2;
inline constexpr size_t kMaxStateSize = 64 << 20;
// Of one pool, as text. With it, the most pools and backends fit in the file.
inline constexpr size_t kMaxSavedSettings = 8 << 10;

// Fails for settings that could not be read back.
absl::Status CheckSavable(const Settings& settings);

// The text of a state file, which docs/state-file.md describes. A change encodes only its own pool
// again.
class StateText {
 public:
  explicit StateText(const SavedPools& pools = {});

  void Replace(const std::string& name, const SavedPool& pool);
  std::string Whole() const;

 private:
  SavedPool default_;
  std::map<std::string, std::string> lines_;  // Of the other pools.
};

std::string EncodePools(const SavedPools& pools);

// What could be read of a state file.
struct StateReading {
  SavedPools pools;
  std::string skipped;  // What was left out and why, for the operator. Empty if nothing was.
};

// Reads all that it can. It fails with kUnimplemented for a later format, and with kInvalidArgument
// for a text that is no state file at all.
absl::StatusOr<StateReading> ReadStateText(std::string_view text);
// The same, but it also fails if anything would be left out.
absl::StatusOr<SavedPools> DecodePools(std::string_view text);

// The same for the default pool alone.
std::string EncodeState(const SavedState& state);
absl::StatusOr<SavedState> DecodeState(std::string_view text);

}  // namespace apilb
