#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace apilb {

// The server name that a client asks for, in lower case and without a final dot. `bytes` are all
// that it has sent. The name is empty if they are not TLS, or their ClientHello has none. There is
// no result if they begin a ClientHello that is cut short or too long, and could be for any name.
std::optional<std::string> ServerNameIn(std::string_view bytes);

}  // namespace apilb
