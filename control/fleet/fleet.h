#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "control/base/log.h"
#include "control/fleet/fleet_member.h"
#include "control/fleet/fleet_memory.h"
#include "control/kubernetes/backoff.h"
#include "control/options.h"
#include "control/pools/supervisor.h"
#include "control/status.h"

namespace apilb {

// This process's part in a fleet. It supervises the default pool: while the pool lends it a client,
// a FleetMember obeys the orders and reports. It also deletes the Leases that a reload has left
// behind, which would go on reporting what is no longer true.
//
// The Server owns the Fleet. Only one thread at a time may call it.
class Fleet final : public Supervisor {
 public:
  // Returns null if --fleet is off and no Lease is left to delete. `memory` is empty except after a
  // reload. `options` must be valid, and they and `log` must outlive the Fleet.
  static std::unique_ptr<Fleet> IfNeeded(const Options& options, FleetMemory memory, Log& log);

  std::string name() const override { return options_.fleet.empty() ? "" : "fleet"; }
  void SetClient(KubeClient* client) override;
  void GiveOrders(Registry& registry, Time now) override;
  Time Report(const Registry& registry, Time now) override;
  void AddWarnings(const Registry& registry, Warnings& warnings) const override;

  // Deletes this instance's Leases when the process stops. It keeps trying for up to a second.
  void Leave();
  // Empty if --fleet is off, and while the pool lends no client.
  std::optional<FleetStatus> Status() const;
  const FleetMemory& memory() const { return memory_; }

 private:
  Fleet(const Options& options, FleetMemory memory, Log& log);
  void RetireFormerLease();
  Time DeleteFormerLeases(Time now);
  void OnDeletion(const absl::Status& status, Time now);

  const Options& options_;
  Log& log_;
  FleetMemory memory_;
  KubeClient* client_ = nullptr;
  std::optional<FleetMember> member_;  // Present while there is a client and --fleet is on.
  bool suspended_ = false;             // Whether the drains were suspended at the last Report.

  std::future<KubeReply> deletion_;  // Of the first of `memory_.former_leases`.
  Backoff backoff_;
  Time retry_at_ = kLongAgo;
  Time give_up_at_ = kNever;  // kNever until a deletion has failed.
};

}  // namespace apilb
