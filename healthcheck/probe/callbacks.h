// The callbacks by which a background object, such as a Prober, reaches its owner. They run on the
// background thread, and never after that object is destroyed. They must not block, or call back
// into the object.
#pragma once

#include <functional>
#include <string>

namespace apilb {

// Tells the owner that there are results to collect.
using Notify = std::function<void()>;

// One printable line for the log, given when a trouble begins and not repeated while it lasts.
using Warn = std::function<void(const std::string&)>;

}  // namespace apilb
