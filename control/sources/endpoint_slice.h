// Reads the EndpointSlice in which a cluster lists its apiservers.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/address.h"

namespace apilb {

// With resourceVersion=0 the apiserver answers from its cache, so that thousands of apilbs cost
// etcd nothing.
inline constexpr const char* kEndpointSlicePath =
    "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes?resourceVersion=0";
inline constexpr size_t kMaxEndpointSliceBytes = 1024 * 1024;

// The addresses in `json`, sorted and without duplicates. There may be none, and never over
// kMaxBackends.
absl::StatusOr<std::vector<Address>> ParseEndpointSlice(std::string_view json);

}  // namespace apilb
