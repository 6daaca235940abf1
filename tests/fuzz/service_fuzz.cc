// Whatever a tenant writes in a Service or a slice gives a pool that is valid, can be saved, and
// stays within the flags. The input is read as both.
#include <cstddef>
#include <cstdint>

#include "control/base/text.h"
#include "control/config/pool_settings.h"
#include "control/kubernetes/objects.h"
#include "control/services/service_objects.h"
#include "control/state/saved_state.h"
#include "dataplane/base/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto object = apilb::ParseKubeJson({reinterpret_cast<const char*>(data), size});
  if (!object.ok()) return 0;
  apilb::Options options;
  options.services_names = {"*.example.com"};
  options.services_networks = {"10.0.0.0/8"};
  const apilb::ServiceRules rules(options);
  apilb::Service service = apilb::ReadService(*object, rules);
  const apilb::ConfiguredBackends backends = apilb::BackendsOfService(
      service, {{"", apilb::ReadServiceSlice(*object)}}, rules,
      [](const apilb::Address&) { return false; }, 2, service.problems);

  APILB_INVARIANT(backends.size() <= 2);
  for (const auto& [spec, attributes] : backends)
    APILB_INVARIANT(spec.host.starts_with("10.") && spec.port != 0);
  for (const std::string& name : service.server_names)
    APILB_INVARIANT(name.ends_with(".example.com"));
  for (const std::string& problem : service.problems)
    APILB_INVARIANT(apilb::Printable(problem) == problem);
  const apilb::PoolOptions pool =
      apilb::PoolOfService(options, "a.b", service.server_names, service.allow);
  APILB_INVARIANT(apilb::CheckOrderedPool(pool).ok());
  APILB_INVARIANT(apilb::CheckSavable(apilb::ChangedPoolSettings(pool)).ok());
  return 0;
}
