#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/base/warnings.h"
#include "control/options.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/shared/routes.h"

namespace apilb {

// Keeps track of which pool has which TLS server name, and publishes that to the workers as Routes.
// Only the frontends of the top-level --listen route by name. A pool gives up its names when it is
// removed, so no route ever leads to a removed pool.
//
// Pools owns it. The caller must be the control thread or hold its lock.
class Router {
 public:
  // `options` must be valid, and must outlive this object.
  Router(const Options& options, int workers);

  // Fails if the pool `name` could not have the server names and frontends in `pool`.
  absl::Status Check(const std::string& name, const PoolOptions& pool) const;
  // Returns a pool other than `name` that has this server name or a wildcard that matches it.
  // Returns an empty string if there is none.
  std::string RivalFor(const std::string& server_name, const std::string& name) const;
  // Routes the server names in `pool` to `set`, in place of the names that `set` had. Whatever
  // Check would refuse is left out with a warning. That happens when the config has taken a server
  // name of a saved pool.
  void Claim(SharedPool& set, const PoolOptions& pool);
  // Names the pool that gets the clients whose server name no pool has.
  void set_default(SharedPool& set) { default_ = &set; }
  // Gives the workers the current routes, if they have changed.
  void Publish();

  // Returns the routing for the top-level frontend with this name. If a reload has dropped that
  // frontend, the routing is marked as closed.
  FrontendRouting RoutingOf(const std::string& frontend);
  // Whether any client can get to `set`, whose pool has the options `pool`. If there is no
  // top-level frontend, the default pool is meant only to probe, and counts as reached.
  bool Reaches(const SharedPool& set, const PoolOptions& pool) const;
  bool in_use() const { return routes_.frontends != 0; }
  void AddWarnings(Warnings& warnings) const;

 private:
  struct Claims {
    std::vector<std::string> keys;  // The pool's keys in `routes_.by_name`.
    FrontendBits frontends = 0;
  };

  const Options& options_;
  const std::vector<FrontendSpec> frontends_;
  std::map<std::string, Claims> claims_;         // By pool. Pools without names are absent.
  std::map<std::string, std::string> left_out_;  // By pool, why some of its names are not routed.
  std::map<FrontendBits, size_t> pools_on_;      // How many pools use each set of frontends.
  FrontendBits routed_ = 0;                      // The frontends that route by name. See Publish.
  SharedPool* default_ = nullptr;
  Routes routes_;
  bool changed_ = false;
  PublishedRoutes published_;
};

}  // namespace apilb
