#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Repeats calls that may block, such as look-ups and reads of files. Two threads serve any number
// of quick ones. One that takes long keeps its thread, and another takes over the rest. Any thread
// may call it, and only the destructor waits for a call, for a moment at most.
class SlowCalls {
 public:
  // Returns when to be called again, or kNever.
  using Call = std::function<Time()>;

  // Past this many calls that hang, the others wait.
  static constexpr size_t kMaxThreads = 512;

  // Gives the `common` one, and makes that if it has ended. With none, it makes one for the caller
  // alone.
  static std::shared_ptr<SlowCalls> Share(const char* thread_name,
                                          std::weak_ptr<SlowCalls>* common);
  explicit SlowCalls(const char* thread_name);
  SlowCalls(const SlowCalls&) = delete;
  SlowCalls& operator=(const SlowCalls&) = delete;
  ~SlowCalls();

  // It comes before the repeats of the others.
  void Add(Call call);
  // Fails if there is no thread, and none can be started. Add tries too.
  absl::Status Start();

 private:
  struct Shared;
  const std::shared_ptr<Shared> shared_;
};

}  // namespace apilb
