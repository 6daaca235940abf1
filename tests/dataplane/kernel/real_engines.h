// The configurations of the real engines that tests run on.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "dataplane/base/engine.h"
#include "dataplane/base/fast_paths.h"

namespace apilb {

struct EngineChoice {
  std::string name;
  Engine engine = Engine::kEpoll;
  FastPaths fast_paths;

  friend std::ostream& operator<<(std::ostream& out, const EngineChoice& choice) {
    return out << choice.name;
  }
};

// epoll with and without splice; io_uring with every fast path, without each, and with none.
std::vector<EngineChoice> RealEngines();

// Marks the current test as skipped where io_uring is forbidden, but as failed when CI=true.
void SkipWithoutIoUring();

}  // namespace apilb
