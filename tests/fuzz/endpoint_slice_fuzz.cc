// An EndpointSlice gives either a printable error, or a bounded list of addresses to connect to.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "control/base/text.h"
#include "control/kubernetes/objects.h"
#include "control/sources/endpoint_slice.h"
#include "dataplane/base/invariant.h"
#include "dataplane/shared/backend_set.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto slice = apilb::ParseKubeJson({reinterpret_cast<const char*>(data), size});
  const auto list = slice.ok() ? apilb::ReadApiservers(*slice) : slice.status();
  if (!list.ok()) {
    const std::string message(list.status().message());
    APILB_INVARIANT(apilb::Printable(message) == message);
    return 0;
  }
  APILB_INVARIANT(list->size() <= apilb::kMaxBackends);
  APILB_INVARIANT(std::adjacent_find(list->begin(), list->end(), std::greater_equal()) ==
                  list->end());
  for (const apilb::Address& address : *list) {
    APILB_INVARIANT(address.port() != 0 && !address.is_wildcard());
  }
  return 0;
}
