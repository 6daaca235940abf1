#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "control/backends/saved_state.h"
#include "control/base/log.h"

namespace apilb {

// Keeps a SavedState on disk. The file is replaced atomically, by a thread of its own, so a slow or
// full disk holds nobody up. A file that cannot be understood is renamed, never overwritten.
//
// One thread at a time may call it.
class StateFile {
 public:
  struct Progress {
    uint64_t given = 0;   // How many states Save has been given.
    uint64_t tried = 0;   // Which of them was last tried. Earlier ones may have been skipped.
    absl::Status status;  // Of the last try. After a failure it keeps trying.
  };

  // `notify` is called on the writing thread after each try.
  static absl::StatusOr<std::unique_ptr<StateFile>> Open(const std::string& path, Log& log,
                                                         std::function<void()> notify);
  // Gives a write that is under way a moment to finish.
  ~StateFile();

  // Reads the file, on this thread. If it is missing or cannot be read, the state is empty,
  // and the next Save reports why. Call it before any Save.
  SavedState Load();
  // Returns at once.
  void Save(const SavedState& state);
  Progress progress() const;

 private:
  class Writer;

  StateFile(std::shared_ptr<Writer> writer, std::thread thread)
      : writer_(std::move(writer)), thread_(std::move(thread)) {}

  std::shared_ptr<Writer>
      writer_;  // Shared with the thread, which a hung disk may never give back.
  std::thread thread_;
};

}  // namespace apilb
