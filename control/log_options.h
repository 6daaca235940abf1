#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace apilb {

enum class LogFormat : uint8_t { kText, kJson };

// Receives each line, without its newline, on the log's own thread. It may be slow, but a Server's
// destructor waits for a call that is under way.
using LogSink = std::function<void(std::string_view line)>;

}  // namespace apilb
