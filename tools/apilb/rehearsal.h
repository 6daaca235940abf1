#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "control/handover/handover.h"
#include "tools/apilb/succession.h"

namespace apilb {

// The child's last line when all went well. An exit status of 0 would not show that it is apilb.
inline constexpr std::string_view kRehearsalPassed = "apilb: rehearsal passed\n";

// Runs `succession.new_binary` in a child, which reads its config and `handover`,
// binds any new ports and starts its engine. The error quotes the child. `proceed` is called
// several times a second, and an error from it ends the child.
absl::Status Rehearse(const std::vector<std::string>& argv, Succession succession,
                      const Handover& handover, const std::function<absl::Status()>& proceed);

}  // namespace apilb
