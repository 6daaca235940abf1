#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/state/saved_state.h"

namespace apilb {

// What apilb passes on at a reload about its state file. The next process does not read the file,
// and needs this to decide whether it may replace it.
struct StateFileRecord {
  // The path at which apilb has read or written a file. Empty if it has not.
  std::string known_path;
  bool unreadable = false;  // A file may exist, but every attempt to read it has failed.

  friend bool operator==(const StateFileRecord&, const StateFileRecord&) = default;
};

// Keeps the state of all pools on disk. A thread of its own replaces the file atomically, so a slow
// or full disk delays no caller. A file that apilb has not read and understood is renamed, never
// overwritten. A file that could be read only in part is copied before it is replaced.
//
// The Server owns the StateFile. Only one thread at a time may call it.
class StateFile {
 public:
  // How far the writing thread has come. Changes are numbered from 1. Change N is on disk once
  // `tried` is at least N and `status` is OK.
  struct Progress {
    uint64_t given = 0;    // The number of the latest change that Save has accepted.
    uint64_t tried = 0;    // The number of the latest change that the last write included.
    absl::Status status;   // The result of the last write. A failed write is retried.
    std::string moved_to;  // Where a file was last set aside, if any was.
    Time moved_at = kLongAgo;
    std::string skipped;  // If that file was read in part, what could not be read. Otherwise empty.
  };

  // Starts the writing thread, which calls `notify` after each attempt to write. `log` must outlive
  // the StateFile.
  static absl::StatusOr<std::unique_ptr<StateFile>> Open(const std::string& path, Log& log,
                                                         std::function<void()> notify);
  // Waits up to 2 s for unfinished writes, and then abandons the writing thread.
  ~StateFile();

  // Reads the file on the caller's thread. If the file is missing or cannot be read, the result is
  // empty. A lasting fault shows in progress() after the next Save.
  SavedPools Load();
  // Call this instead of Load after a reload, with the `state` that the previous process handed
  // over.
  void Inherit(const StateFileRecord& previous, const SavedPools& state);
  // Replaces one pool's part of the file, and returns without waiting for the disk. Does nothing if
  // that part is unchanged. Load or Inherit must have been called.
  void Save(const std::string& name, SavedPool pool);
  Progress progress() const;
  StateFileRecord record() const;

 private:
  class Writer;

  StateFile(std::shared_ptr<Writer> writer, std::thread thread)
      : writer_(std::move(writer)), thread_(std::move(thread)) {}

  // Shared with the writing thread, which outlives the StateFile if the disk hangs.
  std::shared_ptr<Writer> writer_;
  std::thread thread_;
};

}  // namespace apilb
