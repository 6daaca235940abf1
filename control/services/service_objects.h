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

// Each is a sentence for the Service's owner.
using ServiceProblems = std::vector<std::string>;

struct Service {
  std::string pool;  // NAMESPACE.NAME
  std::string uid;
  std::string created;                    // Such text sorts by time.
  std::vector<std::string> server_names;  // Those that it may claim.
  std::vector<std::string> allow;
  std::optional<std::string> port;  // The name that its slices give it, if it has a port to use.
  ServiceProblems problems;

  friend bool operator==(const Service&, const Service&) = default;
};

struct ServiceSlice {
  struct Endpoint {
    std::string address;
    int priority = 0;

    friend bool operator==(const Endpoint&, const Endpoint&) = default;
  };

  std::string pool;  // Of its Service.
  std::map<std::string, uint16_t> ports;
  std::vector<Endpoint> endpoints;

  friend bool operator==(const ServiceSlice&, const ServiceSlice&) = default;
};

// By the slices' keys.
using ServiceSlices = std::map<std::string, ServiceSlice>;

Service ReadService(const nlohmann::json& object, const ServiceRules& rules);
ServiceSlice ReadServiceSlice(const nlohmann::json& object);

// At most `most` backends, the ready ones first. `is_own` finds apilb's listeners.
ConfiguredBackends BackendsOfService(const Service& service, const ServiceSlices& slices,
                                     const ServiceRules& rules,
                                     const std::function<bool(const Address&)>& is_own, size_t most,
                                     ServiceProblems& problems);

}  // namespace apilb
