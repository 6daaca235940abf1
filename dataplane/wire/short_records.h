// Guesses from the sizes of a client's encrypted TLS records whether they hold an HTTP/2 request. A
// client that only listens to a watch still sends window updates, and expects no answer to those.
#pragma once

#include <string_view>

namespace apilb {

// The loose test: whether `bytes` are whole records that are each no longer than two window
// updates. Such a record is too short for a new request, but may be a ping or a repeated request.
bool OnlyAcknowledges(std::string_view bytes);

// The strict test: whether each record has exactly the size of frames that get no answer, such as
// window updates. A ping fails this test, and so do most repeated requests.
bool HasSizeOfReceipts(std::string_view bytes);

}  // namespace apilb
