#include "control/sources/endpoint_slice.h"

#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "control/base/bounded_json.h"
#include "control/base/text.h"
#include "dataplane/backend_set.h"

namespace apilb {
namespace {

// Kubernetes allows a slice 1,000 endpoints, of about a dozen values each.
constexpr JsonLimits kSliceLimits{.depth = 32, .values = 65536};

absl::Status BadSlice(const std::string& problem) {
  return absl::InvalidArgumentError("the EndpointSlice " + problem);
}

// Kubernetes writes an empty list as null, or leaves it out.
const nlohmann::json::array_t& SliceList(const nlohmann::json& object, const char* key) {
  static const nlohmann::json::array_t kEmpty;
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return kEmpty;
  return found->get_ref<const nlohmann::json::array_t&>();
}

// The port named "https", else the first. Zero if there is none in range.
uint16_t SlicePort(const nlohmann::json& slice) {
  const nlohmann::json* chosen = nullptr;
  for (const nlohmann::json& port : SliceList(slice, "ports")) {
    if (chosen == nullptr || port.value("name", "") == "https") chosen = &port;
  }
  if (chosen == nullptr) return 0;
  const nlohmann::json& number = chosen->at("port");
  if (!number.is_number_unsigned() || number.get<uint64_t>() > UINT16_MAX) return 0;
  return number.get<uint16_t>();
}

absl::StatusOr<std::vector<Address>> SliceAddresses(const nlohmann::json& slice) {
  if (slice.value("kind", "") != "EndpointSlice") return BadSlice("is of another kind");
  const uint16_t port = SlicePort(slice);
  std::set<Address> addresses;
  // Conditions are passed over: probes know better whether an apiserver is ready.
  for (const nlohmann::json& endpoint : SliceList(slice, "endpoints")) {
    for (const nlohmann::json& entry : SliceList(endpoint, "addresses")) {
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

}  // namespace

absl::StatusOr<std::vector<Address>> ParseEndpointSlice(std::string_view json) {
  if (json.size() > kMaxEndpointSliceBytes) return BadSlice("is over 1 MiB");
  const absl::StatusOr<nlohmann::json> slice = ParseJsonObject(json, kSliceLimits);
  if (!slice.ok()) return BadSlice("cannot be read: " + std::string(slice.status().message()));
  try {
    return SliceAddresses(*slice);
  } catch (const nlohmann::json::exception&) {
    return BadSlice("lacks a field, or has one of the wrong type");
  }
}

}  // namespace apilb
