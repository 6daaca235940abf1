#pragma once

#include <cstdint>
#include <string_view>

namespace apilb {

// What a worker reaches the kernel with.
enum class Engine : uint8_t { kAuto, kIoUring, kEpoll };

constexpr std::string_view Name(Engine engine) {
  return engine == Engine::kAuto ? "auto" : engine == Engine::kIoUring ? "io_uring" : "epoll";
}

}  // namespace apilb
