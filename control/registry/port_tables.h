#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "control/options.h"
#include "control/registry/backend_table.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {

// What --extra-ports are probed with: a connect, since nothing is known of what they speak.
CheckOptions CheckOfExtraPorts(const CheckOptions& check);

// A pool's extra ports. Each port of each machine is a backend of its own, with its own health,
// signs of life and eviction. What is wanted of it comes from the machine's apiserver.
class PortTables {
 public:
  // `log` must outlive it. A port that is only in `snapshots` stays for its connections.
  PortTables(const PoolOptions& options, int workers, Log& log,
             const std::vector<BackendSnapshot>& snapshots);

  // Gives each of the `apiservers` its ports, but for those where `is_frontend` holds.
  void Follow(const std::map<Address, Listing>& apiservers,
              const std::function<bool(const Address&)>& is_frontend, std::string_view reason,
              Time now);
  void OnProbe(const ProbeReport& report, Time now);

  // As BackendTable's.
  Time JudgeClients(Time now);
  Time CloseDue(const Cutter& cutter, Time now, Alternatives elsewhere = {});
  void ForgetFinished(Time now);

  // Where new connections to `port` may go.
  BackendSet Set(uint16_t port, const BackendTable& apiservers) const;

  // The ports of one machine.
  std::vector<TrackedBackend*> Beside(const Address& apiserver);
  std::vector<const TrackedBackend*> Beside(const Address& apiserver) const;
  // By port, and then by address.
  std::vector<const TrackedBackend*> All() const;
  const TrackedBackend& At(const Address& address) const;

  // On the machines, as opposed to those that apilb listens on.
  const std::set<uint16_t>& ports() const { return ports_; }
  // What Follow left out, with the listing that it would have had.
  const std::map<Address, Listing>& own() const { return own_; }

 private:
  const CheckOptions check_;
  std::set<uint16_t> ports_;
  std::map<uint16_t, BackendTable> tables_;
  std::map<Address, Listing> own_;
};

}  // namespace apilb
