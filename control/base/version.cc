#include "control/base/version.h"

namespace apilb {

std::string_view Version() { return APILB_VERSION; }

}  // namespace apilb
