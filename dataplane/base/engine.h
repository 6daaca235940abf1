#pragma once

#include <cstdint>
#include <string_view>

namespace apilb {

// The kernel interface that workers use for I/O. kAuto means io_uring where it works, and otherwise
// epoll.
enum class Engine : uint8_t { kAuto, kIoUring, kEpoll };

constexpr std::string_view Name(Engine engine) {
  return engine == Engine::kAuto ? "auto" : engine == Engine::kIoUring ? "io_uring" : "epoll";
}

}  // namespace apilb
