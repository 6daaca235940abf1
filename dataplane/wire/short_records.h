// What the sizes of a client's TLS records tell of the HTTP/2 frames in them.
#pragma once

#include <string_view>

namespace apilb {

// Whether the bytes could be no more than window updates: whole records, each too short for a
// request that names anything new.
bool OnlyAcknowledges(std::string_view bytes);

// Whether each record has the very size of frames that get no answer. A ping fails this, and so do
// most repeated requests.
bool HasSizeOfReceipts(std::string_view bytes);

}  // namespace apilb
