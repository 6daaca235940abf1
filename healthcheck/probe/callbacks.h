// How work on other threads reaches its owner. Both callbacks run on those threads, never after the
// object that was given them is destroyed. They must neither block nor call that object.
#pragma once

#include <functional>
#include <string>

namespace apilb {

// There are results to take.
using Notify = std::function<void()>;

// One printable line for the log, given when a trouble begins and not repeated while it lasts.
using Warn = std::function<void(const std::string&)>;

}  // namespace apilb
