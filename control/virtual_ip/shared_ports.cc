#include "control/virtual_ip/shared_ports.h"

#include <utility>

#include "control/base/result.h"

namespace apilb {

absl::StatusOr<SharedPorts> SharedPorts::Open(Listeners& listeners) {
  SharedPorts shared;
  for (const ListenerRecord& listener : listeners.steered()) {
    APILB_ASSIGN_OR_RETURN(auto port, PortSteering::Open(*listener.requested, listener.socket));
    listeners.SetSteeringLink(listener.socket, port->link());
    shared.ports_.push_back(std::move(port));
  }
  return shared;
}

absl::Status SharedPorts::Take() {
  for (; taken_ < ports_.size(); ++taken_) APILB_RETURN_IF_ERROR(ports_[taken_]->Take());
  return absl::OkStatus();
}

void SharedPorts::Renew() {
  for (const auto& port : ports_) port->Renew();
}

void SharedPorts::Leave() {
  while (taken_ > 0) ports_[--taken_]->Leave();
}

std::string SharedPorts::guard_failure() const {
  absl::Status status;
  for (size_t i = 0; i < taken_; ++i) status.Update(ports_[i]->guard_status());
  return std::string(status.message());
}

}  // namespace apilb
