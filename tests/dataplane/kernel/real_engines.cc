#include "tests/dataplane/kernel/real_engines.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "dataplane/kernel/open_engine.h"

namespace apilb {

std::vector<EngineChoice> RealEngines() {
  std::vector<EngineChoice> choices = {{"epoll", Engine::kEpoll, {}},
                                       {"epoll_no_splice", Engine::kEpoll, {.splice = false}},
                                       {"io_uring", Engine::kIoUring, {}}};
  FastPaths none;
  for (const auto& [name, path] : kFastPathNames) {
    FastPaths others;
    others.*path = none.*path = false;
    const std::string suffix = absl::StrReplaceAll(std::string(name), {{"-", "_"}});
    choices.push_back({"io_uring_without_" + suffix, Engine::kIoUring, others});
  }
  choices.push_back({"io_uring_plain", Engine::kIoUring, none});
  return choices;
}

void SkipWithoutIoUring() {
  FastPaths fast_paths;
  const absl::Status status = OpenIoUring(fast_paths).status();
  if (status.ok()) return;
  const char* ci = std::getenv("CI");
  if (ci != nullptr && std::string_view(ci) == "true") FAIL() << status;
  GTEST_SKIP() << status;
}

}  // namespace apilb
