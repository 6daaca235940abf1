// A ConfigMap gives either a printable error, or drains that read back as apilbctl writes them.
#include <cstddef>
#include <cstdint>
#include <string>

#include "control/base/text.h"
#include "control/fleet/fleet_orders.h"
#include "dataplane/base/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto object = apilb::ParseKubeJson({reinterpret_cast<const char*>(data), size});
  if (!object.ok()) return 0;
  const auto orders = apilb::ParseFleetOrders(apilb::ReadOrderSheet(*object));
  const std::string message(orders.status().message());
  APILB_INVARIANT(apilb::Printable(message) == message);
  if (!orders.ok()) return 0;
  apilb::OrderSheet again;
  for (const auto& [backend, deadline] : orders->drains) {
    again.data["drain." + backend.ToString()] = apilb::DrainEntry(backend, deadline).second;
  }
  APILB_INVARIANT(apilb::ParseFleetOrders(again).value().drains == orders->drains);
  return 0;
}
