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

// Which pool has which server name, and the Routes that the workers get from that.
class Router {
 public:
  // `options` must be valid, and outlive it.
  Router(const Options& options, int workers);

  // Whether the pool `name` could have the names and frontends in `pool`.
  absl::Status Check(const std::string& name, const PoolOptions& pool) const;
  // The first pool but `name` that has this server name, or a wildcard that matches it. Or empty.
  std::string RivalFor(const std::string& server_name, const std::string& name) const;
  // Gives `set` those names in place of the ones that it had. What Check would refuse is left out
  // with a warning, as when the config has since taken a name of a saved pool.
  void Claim(SharedPool& set, const PoolOptions& pool);
  // Names the pool that gets the clients whose server name no pool has.
  void set_default(SharedPool& set) { default_ = &set; }
  // Brings the workers up to date, if anything has changed.
  void Publish();

  // For the frontend of --listen that has this name, or had it before a reload.
  FrontendRouting RoutingOf(const std::string& frontend);
  // Whether any client can get to the pool `name`, which has the options `pool`. Without any
  // top-level frontend the default pool is meant only to probe, and counts as reached.
  bool Reaches(const SharedPool& set, const PoolOptions& pool) const;
  bool in_use() const { return routes_.frontends != 0; }
  void AddWarnings(Warnings& warnings) const;

 private:
  struct Claims {
    std::vector<std::string> keys;  // In `routes_`.
    FrontendBits frontends = 0;
  };

  const Options& options_;
  const std::vector<FrontendSpec> frontends_;
  std::map<std::string, Claims> claims_;         // By pool, of those that have any.
  std::map<std::string, std::string> left_out_;  // By pool, why.
  std::map<FrontendBits, size_t> pools_on_;      // How many of those claims have each choice.
  FrontendBits routed_ = 0;  // One that refuses strangers goes on doing so without its routes.
  SharedPool* default_ = nullptr;
  Routes routes_;
  bool changed_ = false;
  PublishedRoutes published_;
};

}  // namespace apilb
