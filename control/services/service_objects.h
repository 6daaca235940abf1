// Reads Services and their EndpointSlices, and finds what pool they ask for. docs/services.md has
// the rules.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "control/config/configured_backend.h"
#include "control/services/service_rules.h"

namespace apilb {

// What is wrong with a Service, in sentences for its owner.
using ServiceProblems = std::vector<std::string>;

struct Service {
  std::string pool;  // NAMESPACE.NAME
  std::string uid;
  std::string created;                    // An RFC 3339 time, which sorts as text.
  std::vector<std::string> server_names;  // Only the names that the rules allow.
  std::vector<std::string> allow;
  std::optional<std::string> port;  // The name of the port to use, as the slices call it.
  ServiceProblems problems;

  friend bool operator==(const Service&, const Service&) = default;
};

struct ServiceSlice {
  struct Endpoint {
    std::string address;
    int priority = 0;

    friend bool operator==(const Endpoint&, const Endpoint&) = default;
  };

  std::string pool;  // The pool of the slice's Service.
  std::map<std::string, uint16_t> ports;
  std::vector<Endpoint> endpoints;

  friend bool operator==(const ServiceSlice&, const ServiceSlice&) = default;
};

// The slices of one Service, by NAMESPACE/NAME.
using ServiceSlices = std::map<std::string, ServiceSlice>;

Service ReadService(const nlohmann::json& object, const ServiceRules& rules);
ServiceSlice ReadServiceSlice(const nlohmann::json& object);

// Returns at most `most` backends, preferring ready endpoints. Endpoints that `rules` refuse, or
// that `is_own` recognises as apilb's own listeners, are left out and added to `problems`.
ConfiguredBackends BackendsOfService(const Service& service, const ServiceSlices& slices,
                                     const ServiceRules& rules,
                                     const std::function<bool(const Address&)>& is_own, size_t most,
                                     ServiceProblems& problems);

}  // namespace apilb
