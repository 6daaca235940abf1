// A state file that is accepted gives a membership, and reads the same once written again.
#include "control/registry/membership.h"
#include "control/state/saved_state.h"
#include "dataplane/base/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto pools = apilb::DecodePools({reinterpret_cast<const char*>(data), size});
  if (!pools.ok()) return 0;
  APILB_INVARIANT(apilb::DecodePools(apilb::EncodePools(*pools)).value() == *pools);
  for (const auto& [name, pool] : *pools) {
    APILB_INVARIANT(apilb::Membership({}, pool.state).saved().added == pool.state.added);
  }
  return 0;
}
