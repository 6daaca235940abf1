#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/listen/listeners.h"
#include "control/virtual_ip/port_steering.h"

namespace apilb {

// The PortSteering of every steered frontend, if there is any. They take and leave their ports
// together. The AddressKeeper owns it, and one thread at a time may use it.
class SharedPorts {
 public:
  // Takes no connection yet. It gives `listeners` each link, to be passed on at a reload.
  static absl::StatusOr<SharedPorts> Open(Listeners& listeners);

  // Take and Leave cost nothing if the ports are as asked already.
  absl::Status Take();
  void Renew();
  void Leave();

  // Says why a guard is missing, with the remedy. Otherwise empty.
  std::string guard_failure() const;

 private:
  std::vector<std::unique_ptr<PortSteering>> ports_;
  size_t taken_ = 0;  // How many of the first ports.
};

}  // namespace apilb
