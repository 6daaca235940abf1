#pragma once

#include <string_view>

namespace apilb {

// The release, such as "1.2.3".
std::string_view Version();

}  // namespace apilb
