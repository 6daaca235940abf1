#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "control/base/warnings.h"
#include "control/pools/pool.h"
#include "control/services/service_events.h"
#include "control/services/service_watch.h"

namespace apilb {

class Pools;

// Gives each Service of --services a pool, and decides who gets a name that several claim. What
// must outlast a reload is in the pools. One thread at a time may call it.
class ServicePools {
 public:
  // `options` must be valid. All three must outlive it. It asks the cluster nothing before Advance.
  ServicePools(const Options& options, const Pool::Host& host, Pools& pools);

  // Starts a pool of the state file or a reload, as far as the flags and the other pools allow now.
  absl::Status Restore(PoolSnapshot snapshot, Time now);
  // Returns when to call again at the latest.
  Time Advance(Time now);
  // Something has changed that may free or take names, room or addresses.
  void Review();
  // See Observers::Stop.
  void Stop();

  // Whether the pools stand for all Services, as they are or once were.
  bool complete() const { return complete_; }
  void AddWarnings(Warnings& warnings) const;
  // Of the certificates with which the Services are watched.
  std::vector<CredentialExpiry> expiries() const;

 private:
  // A Service's time of creation and its pool, so the oldest comes first.
  using Seniority = std::pair<std::string, std::string>;

  bool StartWatch(Time now);
  void Take(const ServiceWatch::Changes& changes);
  void MarkClaimants(const std::string& server_name);
  void Update(const std::string& pool, Time now);
  absl::Status Serve(const Service& service, ServiceProblems& problems, Time now);
  std::vector<std::string> NamesToGive(const Service& service, ServiceProblems& problems) const;
  void Tell(const Service& service, const ServiceProblems& problems, Time now);

  const Options& options_;
  const Pool::Host& host_;
  Pools& pools_;
  const ServiceRules rules_;

  std::unique_ptr<ServiceWatch> watch_;
  std::unique_ptr<ServiceEvents> events_;
  std::string start_failure_;
  Time start_at_ = kLongAgo;
  bool listed_ = false;
  bool complete_ = false;

  std::map<std::string, Service> services_;               // By pool.
  std::map<std::string, std::set<Seniority>> claimants_;  // By server name.
  std::set<Address> replicas_;
  std::set<Seniority> due_;
  std::set<Seniority> cramped_;  // Those that wait for room.
  Time retry_at_ = kLongAgo;
  std::map<std::string, std::string> problems_;  // By pool, of those that have any.
};

}  // namespace apilb
