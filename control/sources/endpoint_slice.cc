#include "control/sources/endpoint_slice.h"

#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "control/base/text.h"
#include "control/kubernetes/objects.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {
namespace {

absl::Status BadSlice(const std::string& problem) {
  return absl::InvalidArgumentError("the EndpointSlice " + problem);
}

// The port named "https", else the first. Zero if there is none in range.
uint16_t SlicePort(const nlohmann::json& slice) {
  const nlohmann::json* chosen = nullptr;
  for (const nlohmann::json& port : ListOf(slice, "ports")) {
    if (chosen == nullptr || TextOf(port, "name") == "https") chosen = &port;
  }
  if (chosen == nullptr) return 0;
  const nlohmann::json& number = FieldOf(*chosen, "port");
  if (!number.is_number_unsigned() || number.get<uint64_t>() > UINT16_MAX) return 0;
  return number.get<uint16_t>();
}

}  // namespace

absl::StatusOr<std::vector<Address>> ReadApiservers(const nlohmann::json& slice) {
  const uint16_t port = SlicePort(slice);
  std::set<Address> addresses;
  // Conditions are passed over: probes know better whether an apiserver is ready.
  for (const nlohmann::json& endpoint : ListOf(slice, "endpoints")) {
    for (const nlohmann::json& entry : ListOf(endpoint, "addresses")) {
      if (!entry.is_string()) return BadSlice("has an address that is no string");
      const auto& ip = entry.get_ref<const std::string&>();
      const auto address = Address::FromIp(ip, port);
      if (!address || address->is_wildcard()) {
        return BadSlice("lists " + Quoted(ip) + ", which is not a host's IP address");
      }
      addresses.insert(*address);
    }
  }
  if (!addresses.empty() && port == 0) return BadSlice("has no valid port");
  if (addresses.size() > kMaxBackends) {
    return BadSlice("lists over " + std::to_string(kMaxBackends) + " addresses");
  }
  return std::vector(addresses.begin(), addresses.end());
}

}  // namespace apilb
