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

// What one apilb tells the next of its state file, so that the next knows whether it may replace
// it.
struct StateFileRecord {
  std::string known_path;   // Empty until apilb has read or written a file there.
  bool unreadable = false;  // There may be a file, and apilb has not yet been able to look.

  friend bool operator==(const StateFileRecord&, const StateFileRecord&) = default;
};

// Keeps SavedPools on disk. The file is replaced atomically, by a thread of its own, so a slow or
// full disk holds nobody up. A file that has not been read and understood is renamed, never
// overwritten. A file that could be read only in part is copied before it is replaced.
//
// One thread at a time may call it.
class StateFile {
 public:
  struct Progress {
    uint64_t given = 0;    // How many states Save has been given.
    uint64_t tried = 0;    // Which of them was last tried. Earlier ones may have been skipped.
    absl::Status status;   // Of the last try. After a failure it keeps trying.
    std::string moved_to;  // Where a file was last set aside, if any was.
    Time moved_at = kLongAgo;
    std::string skipped;  // If the rest of that file is in use, the parts that could not be read.
  };

  // `notify` is called on the writing thread after each try.
  static absl::StatusOr<std::unique_ptr<StateFile>> Open(const std::string& path, Log& log,
                                                         std::function<void()> notify);
  // Gives a write that is under way a moment to finish.
  ~StateFile();

  // Reads the file, on this thread. If it is missing or cannot be read, the state is empty,
  // and the next Save reports why.
  SavedPools Load();
  // Takes the place of Load when the `state` comes from a previous apilb.
  void Inherit(const StateFileRecord& previous, const SavedPools& state);
  // Replaces one pool's part. It returns at once, and does nothing if that is as it was. Load or
  // Inherit comes first.
  void Save(const std::string& name, SavedPool pool);
  Progress progress() const;
  StateFileRecord record() const;

 private:
  class Writer;

  StateFile(std::shared_ptr<Writer> writer, std::thread thread)
      : writer_(std::move(writer)), thread_(std::move(thread)) {}

  // Shared with the thread, which a hung disk may never give back.
  std::shared_ptr<Writer> writer_;
  std::thread thread_;
};

}  // namespace apilb
