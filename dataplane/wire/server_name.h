#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace apilb {

// Returns the server name (SNI) that a client asks for, in lower case and without a final dot.
// `bytes` is everything that the client has sent. The name is empty if the bytes are not TLS, or
// the ClientHello names no server. The result is nullopt if the ClientHello is incomplete or too
// long, so that the name cannot be known.
std::optional<std::string> ServerNameIn(std::string_view bytes);

}  // namespace apilb
