#include "control/registry/name_moves.h"

#include <algorithm>

namespace apilb {

std::vector<Address> AddressesToKeep(const std::string& name, const std::vector<Address>& current,
                                     const std::vector<Address>& latest,
                                     const BackendTable& table) {
  std::vector<Address> kept;
  for (const auto& [address, tracked] : table.backends()) {
    const Address ip = address.WithPort(0);
    if (tracked.listing().name != name || tracked.listing().intent == Intent::kRemoved ||
        std::ranges::count(latest, ip) > 0 || std::ranges::count(current, ip) == 0) {
      continue;
    }
    const Fitness fitness = AtBest(table.FitnessOf(address));
    const auto replaces_it = [&, port = address.port()](const Address& other) {
      return table.FitnessOf(other.WithPort(port)) <= fitness;
    };
    if (std::ranges::none_of(latest, replaces_it) && std::ranges::count(kept, ip) == 0)
      kept.push_back(ip);
  }
  return kept;
}

}  // namespace apilb
