#pragma once

#include <string>
#include <string_view>

namespace apilb {

// Rewrites JSON from an apiserver so that a strict parser accepts it, whatever the owner of one
// object has stored.
//
// The apiserver passes on `managedFields` as a client wrote them, with any bytes, numbers and
// nesting. apilb never reads them, so each such list is emptied. In all other strings, bytes that
// are not UTF-8 and unpaired surrogate escapes become U+FFFD. Malformed JSON stays malformed.
std::string MakeJsonReadable(std::string_view text);

}  // namespace apilb
