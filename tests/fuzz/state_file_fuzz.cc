// A state file that is accepted gives a membership, and reads the same once written again.
#include "control/backends/membership.h"
#include "control/backends/saved_state.h"
#include "dataplane/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto state = apilb::DecodeState({reinterpret_cast<const char*>(data), size});
  if (!state.ok()) return 0;
  APILB_INVARIANT(apilb::DecodeState(apilb::EncodeState(*state)).value() == *state);
  APILB_INVARIANT(apilb::Membership({}, *state).saved().added == state->added);
  return 0;
}
